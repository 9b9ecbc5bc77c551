// What callers do to their tasks, besides following them.
import { setTimeout as delay } from "node:timers/promises";

export const APPROVERS = ["ann", "bob"];

export const cancel = ({ request }) => request("tasks/cancel");
export const fail = ({ operate }) => operate("fail", { message: "Stopped" });

export const soon = (act) => async (caller) => {
  await delay(caller.told.n % 300);
  await act(caller);
};

/** Ends a tree while it grows, or once a question from its last level shows that it has grown. */
export const fell = (end) => async (caller) => {
  const { told, follow } = caller;
  await (told.n % 3 ? follow(({ status }) => status === "input_required") : delay(told.n % 500));
  await end(caller);
};

/** Acts a little after the task has first said something of itself. */
export const midway = (act) => async (caller) => {
  await caller.follow(({ statusMessage }) => statusMessage);
  await soon(act)(caller);
};

export async function resumeTwice({ told, follow, operate }) {
  await follow();
  const replies = await Promise.all([1, 2].map(() => operate("retry", { resume: true })));
  told.ids = replies.map((reply) => reply?.id);
  told.end = undefined;
}

/** For a task whose failure no resume may take back. */
export async function tryToResume({ told, follow, operate }) {
  await follow();
  if (told.end.status === "failed") told.resumed = (await operate("retry", { resume: true }))?.id;
}

/** The retry comes while the undo runs, and must wait for it. */
export async function retryAtOnce(caller) {
  await tryToResume(caller);
  await caller.operate("retry", {});
}

/** A call that failed before it came to be sent or refused would need its approval again. */
export async function resumeCall(caller) {
  await caller.follow();
  if (/outcome unknown|not sent/.test(caller.told.end.statusMessage)) await tryToResume(caller);
}

/** Both approvers answer each approval at once, with the two actions that `actionsOf` gives. */
export const vote = (actionsOf) => async (caller) => {
  const { told, follow, api, note } = caller;
  let round = 0;
  await follow(async () => {
    const { approvals } = await api(APPROVERS[0], `approvals?task=${told.ids[0]}`);
    for (const { taskId, name } of approvals) {
      const votes = actionsOf(told.n, round++).map(async (action, index) => {
        const by = APPROVERS[index];
        const body = { name, action, ...(action === "accept" && { content: {} }) };
        return { by, action, counted: Boolean(await api(by, `tasks/${taskId}/answer`, body)) };
      });
      note({ task: taskId, did: "voted", value: await Promise.all(votes) });
    }
  });
};

export async function sendUnkeyed({ told, operate }) {
  told.sent = 0;
  told.accepted = [];
  // A message whose answer is lost may have arrived, so each try has a number of its own.
  for (const last of [false, false, false, true]) {
    await delay(told.n % 150);
    await operate("send", () => ({ value: { number: ++told.sent, last } }));
    if (!last) told.accepted.push(told.sent);
  }
}

export async function sendEachTwice({ operate }) {
  for (const value of ["a", "b", "c"])
    await Promise.all([1, 2].map(() => operate("send", { value, idempotencyKey: value })));
}

export const signal = ({ operate }) => operate("signal", { name: "go", value: "signal" });

/** `follow` answers the question meanwhile. */
export async function contend(caller) {
  const { told, follow, operate } = caller;
  const send = () => operate("send", { value: told.n, idempotencyKey: "only" });
  const later = (ms, act) => delay(200 + ms).then(() => act(caller));
  await Promise.all([later(told.n % 500, signal), later((told.n * 7) % 500, send), follow()]);
}

/** Sends two values at once by the task's id, and two by its key. */
export async function signalTwice({ told, operate, api }) {
  async function accepted(send) {
    const values = ["heads", "tails"];
    const replies = await Promise.all(values.map(send));
    return values.filter((_, index) => replies[index]);
  }
  const key = `paid ${told.n}`;
  const [byId, byKey] = await Promise.all([
    accepted((value) => operate("signal", { name: "go", value })),
    accepted(async (value) => (await api("operator", "signals", { key, value })).accepted),
  ]);
  told.signals = { byId, byKey };
}

export async function readFiles({ told, follow, download }) {
  await follow();
  const lines = (await download("lines.txt")).trimEnd().split("\n");
  const output = await download("output");
  told.files = { output, lines: lines.length, distinct: new Set(lines).size };
}
