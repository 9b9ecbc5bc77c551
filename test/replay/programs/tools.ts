import * as taskledger from "taskledger";
import { tasksOf } from "./_tasks.js";

export const [program, child] = tasksOf(taskledger, false);
