// The variables of Claude Code, Cursor and VS Code, in any string of an entry.
import { homedir } from "node:os";
import { basename, sep } from "node:path";

export interface Scope {
  workspace: string;
  /** The `inputs` of VS Code, which it would prompt for. */
  inputs: { id: string; default?: string }[];
  /** Collects the values read from the environment, which may be secret. */
  taken: string[];
}

export function expand(text: string, scope: Scope): string {
  return text.replace(/\$\{([^{}]*)\}/g, (written, inside: string) => {
    const fixed = fixedValues(scope.workspace).get(inside.trim());
    if (fixed !== undefined) return fixed;

    const [, input, id, fallback] =
      /^\s*(?:(input:)|env:)?([\w.-]+?)\s*(?::-(.*))?$/s.exec(inside) ?? [];
    if (id === undefined) {
      throw new Error(
        `${written} is not a variable that taskledger knows. Write \${NAME} instead.`,
      );
    }
    const name = input ? id.replace(/\W/g, "_").toUpperCase() : id;
    const given = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
    if (given) scope.taken.push(given);
    const inputDefault = input && scope.inputs.find((each) => each.id === id)?.default;
    const value = given || (fallback ?? inputDefault ?? given);
    if (value !== undefined) return value;
    throw new Error(
      `${written} needs the variable ${name}, which is not set. Set it in the environment or in .env, or give a default, as in \${${name}:-value}.`,
    );
  });
}

function fixedValues(workspace: string): Map<string, string> {
  return new Map([
    ["workspaceFolder", workspace],
    ["workspaceRoot", workspace],
    ["workspaceFolderBasename", basename(workspace)],
    ["userHome", homedir()],
    ["pathSeparator", sep],
    ["/", sep],
  ]);
}
