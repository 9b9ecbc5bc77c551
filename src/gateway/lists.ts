// The latest lists of each server's resources, templates and prompts.
import { ProtocolError } from "@modelcontextprotocol/client";
import {
  PromptSchema,
  ResourceSchema,
  ResourceTemplateSchema,
} from "@modelcontextprotocol/sdk/types.js";
import type { z } from "zod";
import { METHOD_NOT_FOUND } from "../task/task.js";
import type { List } from "./connection.js";
import { allPages } from "./pages.js";
import { type Fields, repaired } from "./repair.js";
import type { Server } from "./server.js";

export const LISTS = {
  "resources/list": { of: "resources", key: "resources", id: "uri", item: ResourceSchema },
  "resources/templates/list": {
    of: "resources",
    key: "resourceTemplates",
    id: "uriTemplate",
    item: ResourceTemplateSchema,
  },
  "prompts/list": { of: "prompts", key: "prompts", id: "name", item: PromptSchema },
} as const;
export type ListMethod = keyof typeof LISTS;

const PAGE_MS = 60_000;
// How long one slow server may delay the others' items: the first time, and after that.
const FIRST_WAIT_MS = 20_000;
const WAIT_MS = 3000;

interface Kept {
  items?: Fields[];
  /** Why the latest reading failed. */
  error?: unknown;
  waitedFor?: boolean;
  loading?: Promise<unknown>;
  /** Readings are counted, so that a slow one does not replace a later one. */
  started: number;
  stored: number;
}

export class Lists {
  readonly #kept = new WeakMap<Server, Map<ListMethod, Kept>>();

  /** `changed` is called when a list arrives too late for its request, with other items. */
  constructor(private readonly changed: (list: List) => void) {}

  /** Undefined until the server has given this list. The items are repaired, and not masked. */
  items(server: Server, method: ListMethod): Fields[] | undefined {
    return this.#of(server, method).items;
  }

  error(server: Server, method: ListMethod): unknown {
    return this.#of(server, method).error;
  }

  /** Reads the lists again. With `whole`, it waits for slow servers while there are no items. */
  async refresh(servers: Server[], method: ListMethod, whole = false): Promise<void> {
    const asked = servers.filter(({ connection }) => connection?.offers(LISTS[method].of));
    let late = false;
    const readings = asked.map((server) =>
      this.#read(server, method).then((differs) => {
        if (differs && late) this.changed(LISTS[method].of);
      }),
    );
    await Promise.all(
      asked.map(async (server, index) => {
        const kept = this.#of(server, method);
        const isPatient = !kept.waitedFor || (whole && asked.length === 1);
        await within(isPatient ? FIRST_WAIT_MS : WAIT_MS, readings[index]);
        kept.waitedFor = true;
      }),
    );
    if (whole && !servers.some((server) => this.items(server, method)?.length))
      await Promise.all(readings);
    late = true;
  }

  /** Reads each list once, and again only after `expire`. */
  async load(servers: Server[], method: ListMethod): Promise<void> {
    await Promise.all(
      servers.map((server) => {
        const kept = this.#of(server, method);
        kept.loading ??= within(WAIT_MS, this.refresh([server], method));
        return kept.loading;
      }),
    );
  }

  expire(servers: Server[]): void {
    for (const server of servers)
      for (const kept of this.#kept.get(server)?.values() ?? []) kept.loading = undefined;
  }

  /** Returns whether the listed items have changed. */
  async #read(server: Server, method: ListMethod): Promise<boolean> {
    const { key, id, item } = LISTS[method];
    const kept = this.#of(server, method);
    const reading = ++kept.started;
    let listed: unknown[] = [];
    try {
      if (server.connection)
        listed = await allPages(server.connection.client, method, key, PAGE_MS);
    } catch (error) {
      // Many servers that have resources have no list of templates.
      if (!(error instanceof ProtocolError && error.code === METHOD_NOT_FOUND)) {
        kept.error = error;
        return false;
      }
    }
    if (reading < kept.stored) return false;
    const ids = (): string => JSON.stringify(kept.items?.map((each) => each[id]) ?? []);
    const before = ids();
    const items = server.identity
      .mask(listed)
      .map(Object)
      .flatMap((each) => {
        const name = typeof each.name === "string" ? each.name : each[id];
        return repaired(item as z.ZodType<Fields>, { ...each, name }) ?? [];
      });
    Object.assign(kept, { items, error: undefined, stored: reading });
    return ids() !== before;
  }

  #of(server: Server, method: ListMethod): Kept {
    const lists = this.#kept.get(server) ?? new Map<ListMethod, Kept>();
    const kept = lists.get(method) ?? { started: 0, stored: 0 };
    this.#kept.set(server, lists.set(method, kept));
    return kept;
  }
}

function within(ms: number, work: Promise<void> | undefined): Promise<unknown> {
  let timer: NodeJS.Timeout;
  const over = new Promise((resolve) => {
    timer = setTimeout(resolve, ms).unref();
  });
  return Promise.race([work, over]).finally(() => clearTimeout(timer));
}
