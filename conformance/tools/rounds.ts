// Tools that ask before their task is made, over multi round-trip requests.
import { defineTask, z } from "taskledger";

const userName = { message: "What is your name?", schema: z.object({ name: z.string() }) };
const confirm = { message: "Go ahead?", schema: z.object({ ok: z.boolean() }) };
const color = { message: "Which color?", schema: z.object({ color: z.string() }) };

function greeter(name: string, taskSupport: "optional" | "required") {
  return defineTask({
    name,
    description: "Asks for a name, then greets",
    taskSupport,
    pollIntervalMs: 100,
    askFirst: () => ({ user_name: userName }),
    async handler(_, ctx) {
      const reply = await ctx.elicit("user_name", userName);
      return `Hello, ${reply.action === "accept" ? reply.content.name : "stranger"}!`;
    },
  });
}

function confirmer(name: string) {
  return defineTask({
    name,
    description: "Asks for a confirmation",
    taskSupport: "optional",
    askFirst: () => ({ confirm }),
    handler: async (_, ctx) => `state-ok: ${(await ctx.elicit("confirm", confirm)).action}`,
  });
}

export const withTask = greeter("test_tool_with_task", "required");
export const elicitation = greeter("test_input_required_result_elicitation", "optional");
export const streaming = greeter("test_streaming_elicitation", "optional");
export const requestState = confirmer("test_input_required_result_request_state");
export const tamperedState = confirmer("test_input_required_result_tampered_state");

export const multiRound = defineTask({
  name: "test_input_required_result_multi_round",
  description: "Asks one question, and then another",
  taskSupport: "optional",
  askFirst: (_, answers) => (answers.step1 ? { step2: color } : { step1: userName }),
  async handler(_, ctx) {
    return JSON.stringify([await ctx.elicit("step1", userName), await ctx.elicit("step2", color)]);
  },
});
