// The folders that a server is told to work in.
import { statSync } from "node:fs";
import { basename, isAbsolute, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type Client, isInputRequiredResult, ProtocolError } from "@modelcontextprotocol/client";
import type { Program, Reach } from "./file/entry.js";
import { isProject, realPath, withHome } from "./file/workspace.js";

/** What a 2026 request carries when it is sent again. */
interface Round {
  inputResponses?: Record<string, unknown>;
  requestState?: string;
}

const MAX_ROUNDS = 10;
// These name folders in which a program finds code or keeps its own files.
const NO_WORK_FOLDER =
  /^((|PYTHON|NODE_|CLASS|GO|LD_LIBRARY_)PATH|(\w+_)?HOME|TMPDIR|SSL_CERT_DIR|VIRTUAL_ENV)$/;

// Under such a name a plain word is a folder too, as in `ALLOWED_DIRS=docs`.
const FOLDER_NAME = /(^|_)(DIRS?|DIRECTORY|DIRECTORIES|FOLDERS?|PATHS?|ROOTS?)$/i;

/** Made for each connection, since a folder that the entry names may have appeared since the last. */
export class Roots {
  readonly #roots: { uri: string; name: string }[];

  constructor(reach: Reach) {
    this.#roots = (reach.roots ?? defaultRoots(reach)).map((path) => ({
      uri: pathToFileURL(path).href,
      name: basename(path) || path,
    }));
  }

  /** Call it before `client` connects. With no roots, the capability is not declared. */
  offerThrough(client: Client): void {
    if (this.#roots.length === 0) return;
    client.registerCapabilities({ roots: {} });
    client.setRequestHandler("roots/list", () => ({ roots: this.#roots }));
  }

  /** The answers to those of a 2026 server's input requests that ask for the roots. */
  answersTo(requests: Record<string, unknown> = {}): Record<string, unknown> {
    const asking = Object.entries(requests).filter(
      ([, each]) => Object(each).method === "roots/list",
    );
    return Object.fromEntries(asking.map(([key]) => [key, { roots: this.#roots }]));
  }

  /** Sends a request, and sends it again for as long as the roots are all that the server asks for. */
  async answering<Params extends object, Outcome>(
    params: Params,
    send: (params: Params & Round) => Promise<Outcome>,
    resultOf: (outcome: Outcome) => unknown = (outcome) => outcome,
  ): Promise<Outcome> {
    let round: Round = {};
    for (let count = 0; count < MAX_ROUNDS; count++) {
      const outcome = await send({ ...params, ...round });
      const result = resultOf(outcome);
      if (!isInputRequiredResult(result)) return outcome;
      const inputResponses = this.answersTo(result.inputRequests);
      const answered = Object.keys(inputResponses).length;
      if (answered === 0 || answered < Object.keys(result.inputRequests ?? {}).length)
        return outcome;
      round = { inputResponses, requestState: result.requestState };
    }
    throw new ProtocolError(0, `It asked for its roots ${MAX_ROUNDS} times in a row`);
  }
}

/**
 * A server whose entry names other folders gets no roots, since the filesystem server would replace
 * those folders with them.
 */
function defaultRoots(reach: Reach): string[] {
  const { workspace } = reach;
  const named = "command" in reach ? foldersNamedBy(reach) : [];
  const namesOthers = named.some((folder) => realPath(folder) !== realPath(workspace));
  return isProject(workspace) && !namesOthers ? [workspace] : [];
}

/**
 * Errs towards finding a folder: a server complains of missing roots, but not of too much access.
 */
function foldersNamedBy({ args, env, cwd }: Program): string[] {
  const pathOf = (word: string): string => resolve(cwd, withHome(word));
  const isPath = (word: string): boolean => /^(~|\.{1,2})?\//.test(word);
  const isFolder = (word: string): boolean => {
    const kind = kindOf(pathOf(word));
    if (kind) return kind === "folder";
    // It may be mounted later, be a container's, or be filled in by a shell.
    return (isPath(word) && !/\w\.[a-z]+$/i.test(word)) || /^[$`]/.test(word);
  };
  const inArgs = args.flatMap(wordsOf).filter(isFolder);
  const inEnv = Object.entries(env).flatMap(([name, value]) => {
    if (NO_WORK_FOLDER.test(name)) return [];
    if (FOLDER_NAME.test(name)) return wordsOf(value).filter(isFolder);
    return wordsOf(value).filter((word) => /[/~]/.test(word) && kindOf(pathOf(word)) === "folder");
  });
  return [...inArgs, ...inEnv].map(pathOf);
}

/** The text, and unless it is a path, its parts as a script, option or list would have them. */
function wordsOf(text: string): string[] {
  if (isAbsolute(text) && kindOf(text)) return [text];
  const quoted = [...text.matchAll(/"([^"]*)"|'([^']*)'/g)].map(([, a, b]) => a ?? b ?? "");
  const parts = text.replace(/file:\/\/|\b[a-z][\w+]*:\/\/\S*/g, " ").split(/[\s"'=,:;[\]]+/);
  return [text, ...quoted, ...parts].filter(Boolean);
}

function kindOf(path: string): "folder" | "file" | undefined {
  try {
    return statSync(path).isDirectory() ? "folder" : "file";
  } catch {
    return undefined;
  }
}
