// Wraps another server's tool as one of ours.
import { type Tool as Listing, ToolSchema } from "@modelcontextprotocol/sdk/types.js";
import { identifier } from "../text.js";
import { defineTask, defineTool } from "../tools/define.js";
import { toTool } from "../tools/to-tool.js";
import type { Tool } from "../tools/tool.js";
import { callAsTask, mustFinish } from "./call.js";
import { callInline } from "./inline-call.js";
import type { Mask } from "./mask.js";
import { repaired } from "./repair.js";
import { inputSchemaOf, outputSchemaOf } from "./schemas.js";
import { isRepeatable, type Target } from "./send-once.js";

const listed = ToolSchema.extend({ name: identifier.max(190) });

/** A tool's listing twice: as we call it, and as our clients see it, but for the prefix. */
export interface Listings {
  own: Listing;
  shown: Listing;
}

/** Undefined if the tool has no name that can be stored. All else is repaired. */
export function listingsOf(given: unknown, mask: Mask): Listings | undefined {
  const { name, execution, inputSchema } = Object(given);
  // Masked first, since that can break a pattern.
  const { execution: _, outputSchema, ...rest } = mask(Object(given));
  const output = outputSchemaOf(outputSchema);
  const shown = repaired(listed, {
    ...rest,
    inputSchema: inputSchemaOf(rest.inputSchema),
    ...(output && { outputSchema: output }),
  });
  // `own` keeps the original input schema, whose `x-mcp-header`s say which headers to send.
  return shown && { shown, own: { ...shown, name, execution, inputSchema: Object(inputSchema) } };
}

export function toolOf(target: Target, listing: Listing): Tool {
  const { inline, requiredScopes, retry, limits, unique } = target.rule;
  const { relay } = target;
  // The definition gives the policy only. The server's own name and schemas need not fit our rules.
  const described = { name: "other", requiredScopes };
  const definition = inline
    ? defineTool({
        ...described,
        handler: (args, ctx) => callInline(target, relay.arguments(args), ctx),
      })
    : defineTask({
        ...described,
        taskSupport: "optional",
        // Allow a second attempt even so: it finds out whether a dead worker had sent the call.
        retry: retry?.maxAttempts === 1 ? undefined : retry,
        limits,
        unique: unique === false ? unique : undefined,
        handler: (args, ctx) => callAsTask(target, relay.arguments(args), ctx),
      });
  const tool = toTool(definition);
  if (tool.kind !== "inline" && unique)
    tool.policy.uniquePath = unique === true ? "arguments" : unique.by;
  return {
    ...tool,
    ...(inline
      ? {}
      : { findsItsOwnPlace: true, outlastsOutages: !isRepeatable(target), mustFinish }),
    name: listing.name,
    nameAtServer: target.listing.name,
    listing,
    // The server validates its own arguments. Many accept more than their schema says.
    input: {
      json: listing.inputSchema,
      clientIssues: () => undefined,
      parse: async (value) => ({ value }),
    },
  };
}
