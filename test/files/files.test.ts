import { randomBytes } from "node:crypto";
import { createReadStream, rmSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { sql as raw } from "drizzle-orm";
import { NonRetryableError, RetryAfterError } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { download, fileText, follow } from "../support/download.js";
import { tempFolder } from "../support/files.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";

const MIB = 2 ** 20;
const bytesOf = async (response) => Buffer.from(await (await response).arrayBuffer());

describe.each(BACKENDS)("on %s", (backend) => {
  test("replays repeat no text and store no file again, and a retried step's text stays", async () => {
    const data = randomBytes(1.5 * MIB + 7);
    let [reads, tries] = [0, 0];
    const ledger = await startHandlers(
      {
        async job(ctx) {
          await ctx.emit("one ");
          await ctx.emit("one ");
          const link = await ctx.attach("data.bin", () => {
            reads++;
            return Readable.from([data.subarray(0, 100), data.subarray(100)]);
          });
          await ctx.step(
            "flaky",
            () => {
              void ctx.emit(`try ${++tries} `);
              if (tries === 1) fail("Not yet");
            },
            { retry: { backoffMs: 1 } },
          );
          await ctx.transaction("inside", async (tx) => {
            await ctx.emit("in a transaction ");
            await tx.execute(raw`select 1`);
          });
          await ctx.emit("two ");
          if (ctx.attempt === 1) fail("Once");
          await ctx.emit("three ");
          await ctx.sleep("nap", 20);
          void ctx.emit("\0half an emoji: \ud83d");
          void ctx.emit("\ude00");
          return { content: [link] };
        },
      },
      { backend },
    );

    const { id, result, attempt } = await ledger.run("job");
    expect([attempt, reads]).toEqual([2, 1]);
    expect(await fileText(ledger, id)).toBe(
      "one one try 1 try 2 in a transaction two three \0half an emoji: 😀",
    );
    expect(result.content).toEqual([
      {
        type: "resource_link",
        uri: `taskledger://files/${id}/data.bin`,
        name: "data.bin",
        mimeType: "application/octet-stream",
        size: data.length,
      },
    ]);
    expect((await bytesOf(download(ledger, id, "data.bin"))).equals(data)).toBe(true);
  });
});

describeOnPostgres("ctx.emit", () => {
  test("keeps the order of calls that are not awaited, in few rows", async () => {
    const { url: databaseUrl, sql } = await freshDatabase();
    const words = Array.from({ length: 5000 }, (_, n) => `${n} `);
    const long = "é".repeat(0.7 * MIB);
    const job = async (ctx) => {
      await ctx.step("stream", () => words.forEach(ctx.emit));
      words.forEach(ctx.emit);
      await ctx.emit(long);
      if (ctx.attempt === 1) fail("Once");
    };
    const ledger = await startHandlers({ job }, { databaseUrl });
    const { id } = await ledger.run("job");

    expect((await fileText(ledger, id)) === words.join("").repeat(2) + long).toBe(true);
    const [{ chunks, text }] = await sql`select count(*)::int as chunks,
      left(convert_from(taskledger.read_file(${id}, 'output'), 'utf8'), 6) as text
      from taskledger.file_chunks`;
    expect(text).toBe("0 1 2 ");
    expect(chunks).toBeLessThan(10);
  });

  test("in branches that run side by side gives each piece once, through replays", async () => {
    const branch = async (ctx, name, ms) => {
      await ctx.emit(`${name}1 `);
      await ctx.sleep(name, ms);
      await ctx.emit(`${name}2 `);
      await ctx.step(`${name} work`, () => ctx.emit(`${name}3 `));
      await ctx.emit(`${name}4 `);
    };
    const ledger = await startHandlers({
      async job(ctx) {
        await Promise.all([branch(ctx, "a", 60), branch(ctx, "b", 1)]);
        if (ctx.attempt < 3) fail("Again");
      },
    });
    const { id, status } = await ledger.run("job");
    const pieces = (await fileText(ledger, id)).trim().split(" ");
    expect([status, pieces.sort().join(" ")]).toEqual(["completed", "a1 a2 a3 a4 b1 b2 b3 b4"]);
  });

  test("does not hold up a message that races a streaming step, nor the lease", async () => {
    const job = async (ctx) => {
      const talk = async ({ signal }) => {
        while (!signal.aborted) await ctx.emit(".");
      };
      return (await ctx.race({ done: ctx.step("talk", talk), stop: ctx.waitFor("stop") })).name;
    };
    const ledger = await startHandlers({ job });
    const id = await ledger.submit("job");
    await expect.poll(async () => (await fileText(ledger, id)).length).toBeGreaterThan(20);
    await ledger.signal(id, "stop");
    expect(await ledger.text(id)).toBe("stop");
  });

  test("stores nothing once its task is cancelled", async () => {
    const [cancelled, emitted] = [gate(), gate()];
    const ledger = await startHandlers({
      async job(ctx) {
        await ctx.emit("before");
        await cancelled;
        ctx.signal.aborted ? emitted.open() : ctx.signal.addEventListener("abort", emitted.open);
        await ctx.emit(" after");
      },
    });
    const id = await ledger.submit("job");
    await expect.poll(() => fileText(ledger, id)).toBe("before");
    await ledger.cancel(id);
    cancelled.open();
    await emitted;
    expect(await fileText(ledger, id)).toBe("before");
  });
});

describeOnPostgres("ctx.attach", () => {
  test("takes text, bytes and every kind of stream, and guesses a type from the name", async () => {
    const folder = tempFolder({ "source.txt": "héllo" });
    const bytes = new TextEncoder().encode("héllo");
    const ledger = await startHandlers({
      job: async (ctx) => ({
        content: await Promise.all([
          ctx.attach("text", "héllo"),
          ctx.attach("bytes.CSV", bytes),
          ctx.attach("buffer", bytes.buffer, { mimeType: "text/x-mine" }),
          ctx.attach("node", createReadStream(join(folder, "source.txt"))),
          ctx.attach("web", new Response("héllo").body),
          ctx.attach("pieces", ["hé", Buffer.from("llo")]),
          ctx.step("outer", () => ctx.attach("nested", "héllo")),
          ctx.attach("empty", ""),
        ]),
      }),
    });
    const { id, result } = await ledger.run("job");
    const texts = await Promise.all(result.content.map(({ name }) => fileText(ledger, id, name)));
    expect(texts).toEqual([...Array(7).fill("héllo"), ""]);
    expect(result.content.slice(0, 3).map(({ mimeType }) => mimeType)).toEqual([
      "text/plain; charset=utf-8",
      "text/csv; charset=utf-8",
      "text/x-mine",
    ]);
  });

  test("closes the stream that a replay does not read, even one whose file is gone", async () => {
    const path = join(tempFolder({ "source.txt": "kept" }), "source.txt");
    const streams = [];
    const ledger = await startHandlers({
      async job(ctx) {
        streams.push(createReadStream(path));
        await ctx.attach("copy", streams.at(-1));
        if (ctx.attempt === 2) rmSync(path);
        if (ctx.attempt < 3) fail("Again");
      },
    });
    const { id } = await ledger.run("job");
    expect(await fileText(ledger, id, "copy")).toBe("kept");
    expect(streams.map(({ destroyed }) => destroyed)).toEqual([true, true, true]);
  });

  test.each([
    ["breaks", () => new Error("The source broke")],
    ["asks for a retry", () => new RetryAfterError(1)],
  ])("never serves a part as the whole when the stream %s", async (_, error) => {
    const { url: databaseUrl, sql } = await freshDatabase();
    const [broken, mended] = [gate(), gate()];
    let runs = 0;
    async function* source(first) {
      yield (first ? "a" : "b").repeat(MIB);
      await (first ? broken.then(() => fail(error())) : mended);
    }
    const job = (ctx) => ctx.attach("big", source(++runs === 1)).then(() => "Done");
    const ledger = await startHandlers({ job }, { databaseUrl });
    const id = await ledger.submit("job");

    await expect.poll(async () => (await download(ledger, id, "big")).status).toBe(409);
    const follower = await follow(ledger, id, "big");
    await expect.poll(() => follower.text.length).toBeGreaterThan(0);
    expect(await sql`select taskledger.read_file(${id}, 'big') as b`).toEqual([{ b: null }]);
    broken.open();
    expect(await follower.ended).toBe("cut off");

    mended.open();
    await ledger.text(id);
    expect((await fileText(ledger, id, "big")) === "b".repeat(MIB)).toBe(true);
    await expect
      .poll(() => sql`select sum(length(data))::int as bytes from taskledger.file_chunks`)
      .toEqual([{ bytes: MIB }]);
  });

  test("closes a stalled stream when its task is cancelled, and leaves no file", async () => {
    const stream = new Readable({ read() {} });
    stream.push(Buffer.alloc(MIB));
    const ledger = await startHandlers({ job: (ctx) => ctx.attach("big", stream).then(hang) });
    const id = await ledger.submit("job");
    await expect.poll(async () => (await download(ledger, id, "big")).status).toBe(409);
    await ledger.cancel(id);
    await expect.poll(async () => (await download(ledger, id, "big")).status).toBe(404);
    expect(stream.destroyed).toBe(true);
  });

  test("and ctx.emit refuse bad input and what passes the limit, at the first attempt", async () => {
    function* endless() {
      for (;;) yield "x".repeat(1000);
    }
    const cases = {
      "control characters": (ctx) => ctx.attach("a\r\nx-evil: 1", ""),
      "ctx.emit writes that file": (ctx) => ctx.attach("output", ""),
      'must not be "." or ".."': (ctx) => ctx.attach("..", ""),
      "such as text/csv": (ctx) => ctx.attach("a", "", { mimeType: "text/csv\r\nx-evil: 1" }),
      "Use JSON.stringify": (ctx) => ctx.attach("a", { rows: [] }),
      "used twice": (ctx) => ctx.attach("a", "1").then(() => ctx.attach("a", "2")),
      'The file "a" is larger than the limit of 2048': (ctx) => ctx.attach("a", endless()),
      "takes a string": (ctx) => ctx.emit({}),
      "The output is larger than the limit of 2048": async (ctx) => {
        for (const piece of endless()) await ctx.emit(piece);
      },
    };
    const job = (ctx, { cause }) => cases[cause](ctx);
    const ledger = await startHandlers({ job }, { maxFileSize: "2KiB", logLevel: "silent" });
    for (const cause of Object.keys(cases)) {
      expect(await ledger.run("job", { cause })).toMatchObject({
        status: "failed",
        attempt: 1,
        statusMessage: expect.stringContaining(cause),
      });
    }
  });
});

describeOnPostgres("a task's files", () => {
  test("are kept by a resume, whose links outlive the task that failed", async () => {
    const { url: databaseUrl, sql } = await freshDatabase();
    let [mended, reads] = [false, 0];
    const job = async (ctx) => {
      await ctx.emit("start ");
      const link = await ctx.attach("report.txt", () => `read ${++reads}`);
      await ctx.step("kept", () => ctx.emit("kept "));
      try {
        await ctx.step("send", async () => {
          await ctx.emit("sending ");
          if (!mended) throw new NonRetryableError("Down");
        });
      } catch (error) {
        await ctx.emit("failed");
        throw error;
      }
      await ctx.emit("sent");
      return { content: [link] };
    };
    const ledger = await startHandlers({ job }, { databaseUrl, logLevel: "silent" });
    const first = await ledger.run("job");
    mended = true;
    const second = await ledger.wait(await ledger.retry(first.id, { resume: true }));
    expect(await fileText(ledger, first.id)).toBe("start kept sending failed");
    expect(await fileText(ledger, second.id)).toBe("start kept sending sent");

    await sql`delete from taskledger.tasks where id = ${first.id}`;
    await expect.poll(() => sql`select from taskledger.file_removals`).toHaveLength(0);
    expect(second.result.content[0].uri).toBe(`taskledger://files/${first.id}/report.txt`);
    for (const { id } of [first, second])
      expect(await fileText(ledger, id, "report.txt")).toBe("read 1");

    const afresh = await ledger.wait(await ledger.retry(second.id));
    expect(await fileText(ledger, afresh.id, "report.txt")).toBe("read 2");
    await sql`delete from taskledger.tasks`;
    await expect.poll(() => sql`select from taskledger.file_chunks`).toHaveLength(0);
  });

  test("can be read past a child's TTL, for as long as its root task or a resume of that can", async () => {
    const { url: databaseUrl, sql } = await freshDatabase();
    const ledger = await startHandlers(
      {
        parent: (ctx) => ctx.call("export", "child"),
        child: async (ctx) => ({ content: [await ctx.attach("a.txt", "rows")] }),
      },
      { databaseUrl },
    );
    let { id, result } = await ledger.run("parent");
    const url = result.content[0].uri.replace("taskledger:/", ledger.url);
    const expireAllBut = (kept) =>
      sql`update taskledger.tasks set expires_at = now() where id is distinct from ${kept}`;
    for (const _ of ["the root", "a resume", "a resume of that"]) {
      await expireAllBut(id);
      expect(await (await fetch(url)).text()).toBe("rows");
      ({ id } = await ledger.wait(await ledger.retry(id, { resume: true })));
    }
    await expireAllBut(null);
    expect((await fetch(url)).status).toBe(404);
  });

  test("go with it, a bounded batch at a time", async () => {
    const { url: databaseUrl, sql } = await freshDatabase();
    const job = (ctx) => ctx.attach("big", Buffer.alloc(3 * MIB)).then(() => ctx.emit("text"));
    const ledger = await startHandlers({ job }, { databaseUrl });
    await ledger.run("job");
    await ledger.close();

    const left = async () => (await sql`select from taskledger.file_chunks`).length;
    await sql`delete from taskledger.tasks`;
    expect(await left()).toBe(7);
    await sql`select taskledger._remove_chunks(${MIB}, 100)`;
    expect(await left()).toBe(5);
    await sql`select taskledger._remove_chunks(${100 * MIB}, 1)`;
    expect(await left()).toBe(4);

    await startHandlers({}, { databaseUrl });
    await expect.poll(left).toBe(0);
  });
});
