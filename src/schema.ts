// `taskledger/schema`: the tables that an application may join its own rows to.
export { taskEvents, taskSteps, tasks } from "./db/schema/index.js";
