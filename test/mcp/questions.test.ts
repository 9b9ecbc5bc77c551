import { resultFromTaskOutcome } from "@modelcontextprotocol/ext-tasks/client";
import { expect, test } from "vitest";
import { CLIENTS, GENERATIONS, taskSession } from "../support/clients.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";
import {
  bearer,
  gather,
  session2025,
  TASKS_EXTENSION,
  wire2025,
  wire2026,
} from "../support/wire.js";

const TEAL = { action: "accept", content: { colour: "teal" } };

function answering() {
  const asked = [];
  const onQuestion = ({ message }) => {
    asked.push(message);
    return TEAL;
  };
  return { asked, onQuestion };
}

test.each(GENERATIONS)(
  "the official %s client is asked once, and its answer is used",
  async (wire) => {
    const { url } = await startLedger({ tools: TOOLS });
    const { asked, onQuestion } = answering();
    const client = await CLIENTS[wire](url, { onQuestion });
    expect((await client.result(await client.start("ask"))).content[0].text).toBe("teal");
    expect(asked).toEqual(["Which colour?"]);
  },
);

test("a 2025 client that never opens tasks/result is asked on the GET stream", async () => {
  const { url } = await startLedger({ tools: TOOLS });
  const { asked, onQuestion } = answering();
  const session = await taskSession(url, { onQuestion, legacy: true });
  const execution = await session.callTool("ask", {}, { task: { preference: "require" } });
  expect(resultFromTaskOutcome(await execution.result()).content[0].text).toBe("teal");
  expect(asked).toEqual(["Which colour?"]);
});

test("a client that cannot be asked sees the question only in the status message", async () => {
  const ledger = await startLedger({ tools: TOOLS });
  const taskId = await reaches(ledger, await ledger.submit("ask"), { status: "input_required" });
  const { result } = await wire2026(ledger.url, {}, TASKS_EXTENSION).request("tasks/get", {
    taskId,
  });
  expect(result.statusMessage).toContain("Which colour?");
  expect(result.inputRequests).toEqual({});

  const older = wire2025(ledger.url, await session2025(ledger.url));
  const waiting = gather(await older.send("tasks/result", { taskId }));
  await ledger.answer(taskId, "colour", { action: "decline" });
  await waiting.ended;
  expect(waiting.of("elicitation/create")).toEqual([]);
  expect(waiting.messages.at(-1).result.content[0].text).toBe("decline");
});

describeOnPostgres("across replicas", () => {
  test("an answer is taken by any replica, only from the owner, and is asked for again until it fits", async () => {
    const { url: databaseUrl } = await freshDatabase();
    const options = { databaseUrl, tools: TOOLS, verifyToken: (owner) => ({ owner }) };
    const [one, other] = [await startLedger(options), await startLedger(options)];
    const headers = await session2025(one.url, { elicitation: {} }, bearer("ann"));
    const taskId = await one.submit("ask", {}, { owner: "ann" });

    const waiting = gather(await wire2025(one.url, headers).send("tasks/result", { taskId }));
    const questions = () => waiting.of("elicitation/create");
    await expect.poll(questions).toHaveLength(1);
    const [{ id, params }] = questions();
    expect(params._meta["io.modelcontextprotocol/related-task"]).toEqual({ taskId });

    const reply = (as, result) => wire2025(other.url, as).post({ id, result });
    expect((await reply({ ...headers, ...bearer("bob") }, TEAL)).status).toBe(400);
    expect((await reply(headers, { action: "accept", content: { colour: 1 } })).status).toBe(400);
    expect((await one.get(taskId)).status).toBe("input_required");

    const again = gather(await wire2025(other.url, headers).send("tasks/result", { taskId }));
    await expect.poll(() => again.of("elicitation/create")).toHaveLength(1);
    expect((await reply(headers, TEAL)).status).toBe(202);
    await waiting.ended;
    expect(waiting.messages.at(-1).result.content[0].text).toBe("teal");
    expect(await one.history(taskId)).toContainEqual(
      expect.objectContaining({ event: "answered", actor: "ann", detail: TEAL }),
    );
  });
});
