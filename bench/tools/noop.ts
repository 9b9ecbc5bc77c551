import { defineTask, z } from "taskledger";

export default defineTask({ name: "noop", input: z.object({ n: z.number() }), handler() {} });
