// `x-mcp-header` marks an argument that 2026 clients repeat in a header. They silently drop a tool
// whose marks break MCP's rules, so we refuse such a tool when it loads.
import { LedgerError } from "../errors.js";
import { fieldAt, type JsonSchema, mapSchemas, type Step } from "./schema/subschemas.js";

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

export function checkHeaderMarks(input: JsonSchema, tool: string): void {
  const taken = new Set<string>();
  mapSchemas(input, (field, path) => {
    const name = field["x-mcp-header"];
    if (name === undefined) return field;
    const fault = faultOf(name, field.type, path, taken);
    if (fault) {
      throw new LedgerError(
        "invalid",
        `Clients would drop "${tool}": the x-mcp-header of "${fieldAt(path)}" ${fault}.`,
      );
    }
    taken.add(String(name).toLowerCase());
    return field;
  });
}

function faultOf(
  name: unknown,
  type: unknown,
  path: Step[],
  taken: Set<string>,
): string | undefined {
  if (typeof name !== "string" || !HEADER_NAME.test(name)) {
    return `must be a header's name, such as "Region", and is ${JSON.stringify(name)}`;
  }
  if (path.length === 0 || path.some(({ keyword }) => keyword !== "properties")) {
    return "must be on a field that is in no array, record, union or reference";
  }
  if (type !== "string" && type !== "integer" && type !== "boolean") {
    return "must be on a string, an integer or a boolean, which may be optional but not null";
  }
  return taken.has(name.toLowerCase())
    ? `repeats the name "${name}". Give each its own`
    : undefined;
}
