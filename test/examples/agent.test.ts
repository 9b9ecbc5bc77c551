import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sdkClient } from "../support/clients.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { fileText, follow } from "../support/download.js";
import { tempFolder } from "../support/files.js";
import { startLedger } from "../support/ledger.js";
import { spawnProgram, work } from "../support/processes.js";
import { ROOT } from "../support/spawn.js";
import { bearer } from "../support/wire.js";

const EXAMPLE = join(ROOT, "examples/agent");

describeOnPostgres("the agent example", () => {
  test("goes on after a kill -9 in mid-reply, and makes no stored model call again", async () => {
    const model = spawnProgram(
      [join(ROOT, "node_modules/.bin/jiti"), join(EXAMPLE, "stand-in.ts")],
      {
        env: { STAND_IN_PORT: "0", STAND_IN_WORD_MS: "80" },
      },
    );
    const { url: databaseUrl } = await freshDatabase();
    const workspace = tempFolder({ "notes.txt": "", "old.tmp": "" });
    const tools = join(EXAMPLE, "tools");
    const verifyToken = (owner) => ({ owner, scopes: ["reviewer"] });
    const server = await startLedger({ databaseUrl, tools, verifyToken, worker: false });
    const env = {
      DATABASE_URL: databaseUrl,
      TASKLEDGER_LEASE: "3s",
      WORKSPACE_DIR: workspace,
      OPENAI_BASE_URL: (await model.printed(/listening on (\S+)/))[1],
      OPENAI_API_KEY: "",
    };
    const first = await work(tools, env);

    const headers = bearer("ann");
    const id = await server.submit("agent", { prompt: "Clean up" }, { owner: "ann" });
    const output = await follow(server, id, "output", { headers });
    const question = async () => (await server.list({ tool: "delete_file" })).tasks[0];
    await expect.poll(question).toMatchObject({ statusMessage: expect.stringMatching(/approval/) });

    await expect
      .poll(() => server.list({ tool: "agent" }))
      .toMatchObject({ tasks: [{ worker: null }] });

    // It is long, so that the reply that quotes it is still streaming at the kill.
    const text = `Thanks.${" Well done.".repeat(12)}`;
    const client = await sdkClient(server.url, { headers });
    await client.callTool({ name: "task_send", arguments: { taskId: id, message: { text } } });
    const approve = async (who) =>
      fetch(`${server.url}/api/tasks/${(await question()).id}/answer`, {
        method: "POST",
        headers: { ...bearer(who), "content-type": "application/json" },
        body: JSON.stringify({ name: "approve", content: { confirm: true } }),
      });
    expect((await approve("ann")).ok).toBe(false);
    expect(readdirSync(workspace)).toContain("old.tmp");
    expect((await approve("bob")).ok).toBe(true);

    await expect.poll(() => output.text, { interval: 10 }).toContain("You said:");
    await first.kill();
    await work(tools, env);
    const { result } = await server.wait(id);

    // Turns 1 and 2 were stored, and turn 3 was under way.
    expect(model.stdout.match(/\d+(?= messages)/g)).toEqual(["1", "3", "6", "6"]);
    expect(readdirSync(workspace)).toEqual(["notes.txt"]);
    expect(await output.ended).toBe("whole");
    expect(output.text.split("[stand-in] ")).toEqual([
      "",
      "I will look at the folder first.\n",
      "I will delete old.tmp.\n",
      expect.stringMatching(/^You said:[^\n]*\n?$/),
      `You said: ${text}`,
    ]);
    const transcript = JSON.parse(await fileText(server, id, result.content[1].name, { headers }));
    expect(transcript.slice(4).map(({ content }) => content)).toMatchObject([
      [{ output: { value: "Deleted old.tmp, as approved by bob." } }],
      text,
      [{ text: result.content[0].text }],
    ]);
  });
});
