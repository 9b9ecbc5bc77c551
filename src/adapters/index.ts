export { generateTaskId } from "../task/id.js";
