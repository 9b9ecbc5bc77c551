// The effects of all of a task's runs together must be those of one plain run, apart from repeats
// of a step that was cut off, or whose failure nothing followed.
import { setImmediate as nextTurn } from "node:timers/promises";
import { errorOf, evaluate } from "./_program.js";

/** The effects that the handler has gone on from, each with the line at which it got their outcome. */
function settled(lines) {
  const effects = lines.filter(({ ran }) => ran);
  return lines.flatMap(({ saw, token, failed, run }, index) => {
    const effect = saw && effects.find((each) => each.token === token);
    // A call that another branch makes after the handler has thrown is never begun.
    const isFollowed = () => {
      const threwAt = lines.findIndex((line) => line.run === run && line.threw);
      return lines
        .slice(index, threwAt < 0 ? undefined : threwAt)
        .some((line) => line.run === run && effects.some(({ ran }) => ran === line.called));
    };
    return effect && (!failed || isFollowed()) ? [{ effect, index }] : [];
  });
}

function repeats(lines) {
  const began = (run) => lines.findIndex((line) => line.run === run);
  return settled(lines).flatMap(({ effect, index }) => {
    // A run that has lost its lease may not know that yet, and so counts as cut off.
    const again = ({ ran, run }) => ran === effect.ran && began(run) >= began(effect.run);
    return lines.slice(index).some(again) ? [{ repeated: effect.ran }] : [];
  });
}

/** Runs the program once, with no journal, on the outcomes that its last run saw. */
async function plainRun(tree, last) {
  const waiting = new Map();
  const calls = new Map();
  const seen = [];
  const patches = last.filter(({ patched }) => patched);
  const world = {
    isNew: last.some(({ isNew }) => isNew),
    leaf(_, name) {
      calls.set(name, [...seen]);
      return new Promise((...settlers) => waiting.set(name, settlers));
    },
    race: (entries) =>
      Promise.race(
        Object.entries(entries).map(([name, entry]) => entry.then((value) => ({ name, value }))),
      ),
    patched: (name) => patches.find(({ patched }) => patched === name)?.isOn,
  };
  let result = "unfinished";
  evaluate(tree, "p", world).then(
    (value) => (result = JSON.stringify(value)),
    () => (result = "failed"),
  );
  for (const { saw, kind, token, failed } of last.filter(({ saw }) => saw && saw !== "end")) {
    await nextTurn();
    if (!waiting.has(saw)) return { calls, result: `another branch than "${saw}"` };
    const [resolve, reject] = waiting.get(saw);
    seen.push(token);
    if (!failed) resolve(token);
    else reject(kind === "child" || !token.includes(":") ? new Error(token) : errorOf(token));
  }
  await nextTurn();
  return { calls, result };
}

/** `result` is the task's text or "failed", and undefined if it has diverged. */
export async function violations(tree, lines, result) {
  const found = repeats(lines);
  if (result === undefined) return found;

  const { run } = lines.findLast((line) => "isNew" in line);
  const last = lines.filter((line) => line.run === run);
  const plain = await plainRun(tree, last);
  if (plain.result !== result) found.push({ result, plainResult: plain.result });

  // New code may go round a step that was cut off, or whose failure nothing followed.
  const kept = new Set(settled(lines).map(({ effect }) => effect));
  const hasChanged = last.some(({ isNew }) => isNew);
  const effects = lines.filter(
    (line) => line.ran && !line.ran.endsWith("/first") && (!hasChanged || kept.has(line)),
  );
  for (const [index, { ran }] of effects.entries()) {
    const before = plain.calls.get(ran);
    const node = ran
      .split(".")
      .slice(1, -1)
      .reduce((above, n) => above.parts[n], tree);
    if (!before && !(ran.endsWith(".extra") && node.kind === "removed"))
      found.push({ onAnotherBranch: ran });
    // A step that was added ran in the task's past, if a step that awaits it had run before.
    const added = effects.slice(index).find(({ token }) => before?.includes(token))?.ran;
    if (
      added &&
      ran.startsWith(added.replace(/extra$/, "")) &&
      !effects.slice(0, index).some((each) => each.ran === added)
    )
      found.push({ inThePast: added, of: ran });
  }

  const messages = last.filter(
    ({ saw, kind, token }) => saw && kind === "message" && token !== "null",
  );
  if (messages.some(({ token }, index) => token !== `${index}`)) found.push({ messages });
  return found;
}
