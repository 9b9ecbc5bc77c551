// TOKEN=<credential> node stdio.mjs <file of notes>
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { replyTo } from "./bank.mjs";

createInterface({ input: process.stdin }).on("line", async (line) => {
  const request = JSON.parse(line);
  if (request.id === undefined) return;
  const reply = await replyTo(request, process.argv[2], process.env.TOKEN);
  if (!reply) process.exit(1);
  writeSync(1, `${reply}\n`);
});
