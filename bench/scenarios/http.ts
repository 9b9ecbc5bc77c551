import { session2025, wire2025, wire2026 } from "../../test/support/wire.js";
import { report } from "../harness.js";
import { encodeRequest, load } from "../load.js";

const CALL = { name: "noop", arguments: { n: 1 } };

export async function http(harness) {
  const { url } = await harness.serve((await harness.database()).url);
  const stockUrl = (await harness.process("stock-server.js")).ready;
  const targets = {
    stock: [stockUrl, wire2025(stockUrl), { ...CALL, task: {} }],
    2025: [url, wire2025(url, await session2025(url)), { ...CALL, task: {} }],
    2026: [url, wire2026(url), CALL],
  };

  const gets = {};
  const calls = {};
  for (const [name, [origin, wire, call]] of Object.entries(targets)) {
    const polls = [];
    for (let made = 0; made < 200; made++) {
      const { result } = await wire.request("tools/call", call);
      polls.push(
        encodeRequest(origin, wire.frame("tasks/get", { taskId: (result.task ?? result).taskId })),
      );
    }
    const starts = [encodeRequest(origin, wire.frame("tools/call", call))];
    for (const warmUp of [polls, starts]) await load(origin, warmUp, 1);
    gets[`tasks/get, ${name}`] = () => load(origin, polls, 2);
    calls[`tools/call, ${name}`] = () => load(origin, starts, 2);
  }

  const rates = await harness.interleave("requests/s", { ...gets, ...calls });
  for (const [method, atLeast] of [
    ["tasks/get", 1.5],
    ["tools/call", 1],
  ]) {
    for (const wire of [2025, 2026]) {
      report(
        `${method} on the ${wire} wire, against the stock server`,
        rates[`${method}, ${wire}`] / rates[`${method}, stock`],
        { atLeast },
      );
    }
  }
}
