import type { Command } from "commander";
import { LedgerError, messageOf } from "../errors.js";
import { readMessage } from "../messages/typed.js";
import { resultText } from "../task/result.js";
import { Prompt } from "./prompt.js";
import { Remote, type RemoteFlags, remoteCommand } from "./remote.js";
import { wholeId } from "./task-id.js";

export const sendCommand: Command = remoteCommand("send")
  .argument("<id>")
  .argument("<message>", "JSON, or plain text, which is sent as a string")
  .option("--idempotency-key <key>", "a repeat with this key sends nothing")
  .action(
    async (given: string, message: string, flags: RemoteFlags & { idempotencyKey?: string }) => {
      const remote = new Remote(flags);
      const id = wholeId(given);
      const value = readMessage(message);
      const { idempotencyKey } = flags;
      const sent = await remote
        .task(id, "send", { value, idempotencyKey })
        .catch((error: unknown) => {
          if (!(error instanceof LedgerError) || error.kind !== "forbidden") throw error;
          return sendAsOwner(remote, { taskId: id, message: value, idempotencyKey }, error);
        });
      remote.print(sent, `The message is in the inbox of task ${id}.`);
    },
  );

/** A key that is not an operator's can still reach its own tasks, over MCP. */
async function sendAsOwner(
  remote: Remote,
  args: { taskId: string; message: unknown; idempotencyKey: string | undefined },
  refusal: LedgerError,
): Promise<object> {
  const { connect } = await import("./mcp-client.js");
  const client = await connect(remote, new Prompt());
  const reply = await client.call("task_send", args).catch((error: unknown) => {
    const asOwner = `Sending as the task's owner failed too: ${messageOf(error)}`;
    throw new LedgerError("forbidden", `${refusal.message} ${asOwner}`);
  });
  if ("result" in reply && reply.result.isError)
    throw new LedgerError("invalid", resultText(reply.result));
  return { id: args.taskId };
}
