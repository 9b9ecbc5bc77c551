// What the database knows of a call to another server, apart from the rules.
import { batched } from "../../db/batch.js";
import type { Database } from "../../db/database.js";
import type { Answer } from "../../task/question.js";

export interface CallRecord {
  byHandler: boolean;
  /** If both are false, it came from a schedule, the library or SQL, which need no scopes. */
  byClient: boolean;
  /** The task's finished steps. */
  steps: string[];
  /** Why the call was refused, in this task or in one that it resumes. */
  refusal: string | null;
  /** Those of this task and of the earlier ones, oldest first. */
  approvals: {
    /** False for a task that was retried from the start. */
    resumed: boolean;
    name: string;
    approvers: string;
    answer: Answer | null;
    by: string | null;
  }[];
}

export function recordReader(db: Database): (taskId: string) => Promise<CallRecord> {
  return batched(async (ids: string[]) => {
    const rows = await db.query<{ record: CallRecord }>(
      `select taskledger._call_record(id) as record
       from unnest($1::uuid[]) with ordinality as given (id, n) order by n`,
      [ids],
    );
    return rows.map(({ record }) => record);
  });
}
