// Requests for resources and prompts, which cannot park while a person connects.
import { ProtocolError } from "@modelcontextprotocol/client";
import type { Server } from "../server.js";
import { takeTurn } from "../turn.js";
import { type Need, NeedError, UnauthorizedError } from "./need.js";

const START_MS = 5000;

/**
 * Starts the owner's copies of per-owner servers, since only a copy knows that owner's items.
 * Returns what the owner must do for the ones that cannot start.
 */
export async function startUnlisted(
  servers: Server[],
  owner: string,
  given: AbortSignal,
): Promise<Need[]> {
  const unlisted = servers.filter(({ identity, connection }) => {
    const mayHaveItems =
      !connection || connection.offers("resources") || connection.offers("prompts");
    return identity.isPersonal && mayHaveItems;
  });
  const needs = unlisted.map((main) => {
    const signal = AbortSignal.any([given, AbortSignal.timeout(START_MS)]);
    return takeTurn(main, { owner, what: "lists", signal }).then(
      ({ call }) => void call.end(),
      (error: unknown) => (error instanceof NeedError ? error.need : undefined),
    );
  });
  return (await Promise.all(needs)).filter((need) => need !== undefined);
}

/** Masks the secrets in a request's error, or turns a refusal into what the owner must do. */
export async function explainFor(server: Server, owner: string, error: unknown): Promise<unknown> {
  const { identity, host } = server;
  const need =
    error instanceof UnauthorizedError && (await host.identities.needAfter(server, owner, error));
  if (need) return new NeedError(need);
  for (let each = error; each instanceof Error; each = each.cause)
    Reflect.set(each, "message", identity.mask(each.message));
  if (error instanceof ProtocolError) Reflect.set(error, "data", identity.mask(error.data));
  return error;
}
