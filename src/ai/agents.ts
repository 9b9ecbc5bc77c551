import type { Past } from "../replay/past.js";
import { enclosingSignal, enclosingStep } from "../replay/position.js";
import type { Run } from "../replay/run.js";
import type { TaskContext } from "../tools/context.js";
import { ModelCalls } from "./model-calls.js";
import type { Offered } from "./offered.js";
import { ToolCalls } from "./tool-calls.js";

const agentsOf = new WeakMap<Run, Agents>();

/** What all the agents of one run share. A loop may call `durable` anew in each turn. */
export class Agents {
  /** The names of the calls that earlier runs made. */
  readonly stored: ReadonlySet<string>;
  readonly toolCalls = new ToolCalls();
  /** The names of all the tools that `durable` has returned. */
  readonly toolNames = new Set<string>();
  /** The tools that `ledgerTools` patterns resolved to, by agent and then by patterns. */
  readonly lists = new Map<string, Map<string, Promise<Offered[]>>>();
  /** The output so far ends in the middle of a line. */
  isMidLine = false;
  /** Keyed by the run (or the enclosing step's try), and then by agent. */
  readonly #modelCalls = new WeakMap<object, Map<string, ModelCalls>>();

  private constructor(
    readonly ctx: TaskContext,
    readonly run: Run,
    private readonly past: Past,
  ) {
    this.stored = past.names;
  }

  static async of(ctx: TaskContext, run: Run): Promise<Agents> {
    const { past } = await run.hold(run.driver.load());
    const agents = agentsOf.get(run) ?? new Agents(ctx, run, past);
    agentsOf.set(run, agents);
    // The SDK goes through the whole prompt in each turn that it replays.
    run.replaysSlowly = true;
    return agents;
  }

  /** Fails the task, and never settles: the SDK would hand an error to the model, or swallow it. */
  async refuse(message: string): Promise<never> {
    try {
      return this.run.refuse(message);
    } catch (error) {
      return this.run.rejected(error);
    }
  }

  /** An agent inside a step is skipped with that step, so it must not use up the names outside. */
  nameOf(agent: string): string {
    const outer = enclosingStep(this.run);
    return outer ? `${outer.name}:${agent}` : agent;
  }

  modelCalls(agent: string): ModelCalls {
    const place = (enclosingStep(this.run) && enclosingSignal()) ?? this.run;
    const byAgent = this.#modelCalls.get(place) ?? new Map<string, ModelCalls>();
    const calls =
      byAgent.get(agent) ??
      new ModelCalls(
        this.nameOf(agent),
        place === this.run ? { names: this.stored, required: this.past.required } : undefined,
      );
    this.#modelCalls.set(place, byAgent.set(agent, calls));
    return calls;
  }
}
