// The language of the generated programs. The same interpreter runs under taskledger and without it.

export const LEAVES = "step step retried transaction child sleep signal message question".split(
  " ",
);
export const COMBINATORS =
  "sequence catch compensate wrap branch finally withdraw all allSettled race any".split(" ");
export const CHANGES = ["added", "removed", "patched"];

export class Declined extends Error {}

/** An outcome's token says what kind of error it stands for, if any. */
export function errorOf(token) {
  if (token.startsWith("declined")) return new Declined(token);
  const status = token.startsWith("missing") ? 404 : 500;
  return Object.assign(new Error(token), { response: new Response(null, { status }) });
}

/** `world` has `leaf(node, name)`, `race`, `patched`, and `isNew` for the second version of the code. */
export function evaluate(node, name, world) {
  if (LEAVES.includes(node.kind)) return world.leaf(node, name);
  const part = (index) => evaluate(node.parts[index], `${name}.${index}`, world);
  const parts = () => node.parts.map((_, index) => part(index));
  const extra = (fails) => world.leaf({ kind: "step", ms: 0, fails }, `${name}.extra`);
  const undoThen = (thrown) => async (error) => {
    await part(1);
    throw thrown(error);
  };
  const forms = {
    sequence: async () => [await part(0), await part(1)],
    catch: () => part(0).catch(() => part(1)),
    compensate: () => part(0).catch(undoThen((error) => error)),
    wrap: () => part(0).catch(undoThen((cause) => new Error("wrapped", { cause }))),
    branch: () =>
      part(0).catch((error) =>
        error instanceof Declined || error.response?.status === 404 ? part(1) : extra(false),
      ),
    finally: () => part(0).finally(() => part(1)),
    allSettled: async () => (await Promise.allSettled(parts())).map(({ value }) => value),
    withdraw: () => world.race({ ...parts() }),
    async added() {
      if (world.isNew) await extra(true);
      return part(0);
    },
    async removed() {
      if (!world.isNew) await extra(false);
      return part(0);
    },
    async patched() {
      if (world.isNew && (await world.patched(name))) await extra(true);
      return part(0);
    },
  };
  return forms[node.kind]?.() ?? Promise[node.kind](parts());
}
