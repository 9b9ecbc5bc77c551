// A STAND-IN for a model, so that the example runs with no key. It understands nothing: it follows
// the few rules in `replyTo`, and streams the reply as an OpenAI-compatible endpoint would.
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";

interface Message {
  role: string;
  content: string;
  tool_calls?: { function: { name: string } }[];
}

const WORD_MS = Number(process.env.STAND_IN_WORD_MS ?? 40);

function replyTo(messages: Message[]): { text: string; tool?: string; args?: object } {
  const last = messages.at(-1) as Message;
  const called = messages.findLast((each) => each.tool_calls)?.tool_calls?.[0]?.function.name;
  if (!called) return { text: "I will look at the folder first.", tool: "list_files" };
  if (last.role === "user") return { text: `You said: ${last.content}` };
  if (called !== "list_files") return { text: `The tool said: ${last.content}` };

  const name = last.content.split("\n").find((each) => each.endsWith(".tmp"));
  if (!name) return { text: "There is nothing to clean up." };
  return { text: `I will delete ${name}.`, tool: "delete_file", args: { name } };
}

const server = createServer(async (request, response) => {
  const body = (await json(request).catch(() => null)) as { messages?: Message[] } | null;
  if (!body?.messages?.length) return void response.writeHead(400).end("Expected messages");
  const { messages } = body;
  const { text, tool, args = {} } = replyTo(messages);
  console.log(`Asked with ${messages.length} messages`);

  const send = (choice: object): unknown =>
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const word of `[stand-in] ${text}`.split(/(?= )/)) {
    send({ delta: { content: word } });
    await delay(WORD_MS);
  }
  if (tool) {
    const call = { index: 0, id: `call_${messages.length}`, type: "function" };
    send({ delta: { tool_calls: [{ ...call, function: { name: tool, arguments: "" } }] } });
    send({ delta: { tool_calls: [{ index: 0, function: { arguments: JSON.stringify(args) } }] } });
  }
  send({ delta: {}, finish_reason: tool ? "tool_calls" : "stop" });
  // It counts messages and words as its tokens.
  const usage = { prompt_tokens: messages.length, completion_tokens: text.split(" ").length };
  response.write(`data: ${JSON.stringify({ choices: [], usage })}\n\n`);
  response.end("data: [DONE]\n\n");
});

server.listen(Number(process.env.STAND_IN_PORT ?? 4010), "127.0.0.1", () => {
  const { port } = server.address() as AddressInfo;
  console.log(`A scripted stand-in, not a model, is listening on http://127.0.0.1:${port}/v1`);
});
