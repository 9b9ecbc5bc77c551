import { Command } from "commander";
import { type ApiKey, createKey, keyIdOf, listKeys, revokeKey } from "../auth/keys.js";
import { LedgerError } from "../errors.js";
import { withDatabase } from "./environment.js";
import { table } from "./terminal.js";

export const keyCommand: Command = new Command("key");

keyCommand
  .command("create <owner>")
  .description("print a new key; it is not stored and cannot be shown again")
  .option(
    "--scope <scope>",
    "a scope to grant; repeat it for more",
    (scope, all: string[] = []) => [...all, scope],
  )
  .option("--expires <duration>", "how long the key works, such as 90d (default: until revoked)")
  .action(
    (owner: string, { scope: scopes = [], expires }: { scope?: string[]; expires?: string }) =>
      withDatabase(async (db) => console.log(await createKey(db, { owner, scopes, expires }))),
  );

keyCommand
  .command("list")
  .description("list the keys by id")
  .action(() =>
    withDatabase(async (db) => {
      const rows = (await listKeys(db)).map((key) => [
        key.id,
        key.owner,
        key.scopes.join(" "),
        key.createdAt.toISOString(),
        stateOf(key),
      ]);
      console.log(table([["ID", "OWNER", "SCOPES", "CREATED", "STATE"], ...rows]));
    }),
  );

keyCommand
  .command("revoke <id>")
  .description("revoke a key, given by its id or whole")
  .action((given: string) =>
    withDatabase(async (db) => {
      const id = keyIdOf(given.trim()) ?? given.trim();
      // The error does not quote the id, which may be most of a secret key.
      if (!(await revokeKey(db, id)))
        throw new LedgerError(
          "not_found",
          "There is no such key. `taskledger key list` shows their ids.",
        );
      console.log(`Key ${id} is revoked.`);
    }),
  );

function stateOf({ revokedAt, expiresAt }: ApiKey): string {
  if (revokedAt) return "revoked";
  if (!expiresAt) return "active";
  return expiresAt <= new Date() ? "expired" : `active until ${expiresAt.toISOString()}`;
}
