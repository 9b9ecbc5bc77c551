CREATE TABLE "taskledger"."awaited_tools" (
	"name" text PRIMARY KEY NOT NULL
);
--> statement-breakpoint
CREATE TABLE "taskledger"."callback_secret" (
	"id" boolean PRIMARY KEY DEFAULT true NOT NULL,
	"secret" text NOT NULL,
	CONSTRAINT "has_one_row" CHECK (id)
);
--> statement-breakpoint
CREATE TABLE "taskledger"."callbacks" (
	"hash" text PRIMARY KEY NOT NULL,
	"task_id" uuid NOT NULL,
	"name" text NOT NULL,
	"seed" uuid NOT NULL,
	"inside" text,
	"base_url" text NOT NULL,
	"late_value" json
);
--> statement-breakpoint
CREATE TABLE "taskledger"."connection_waits" (
	"task_id" uuid NOT NULL,
	"question" text NOT NULL,
	"connection_id" text NOT NULL,
	"version" uuid,
	CONSTRAINT "connection_waits_pkey" PRIMARY KEY("task_id")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."connections" (
	"id" text PRIMARY KEY NOT NULL,
	"server" text NOT NULL,
	"owner" text,
	"version" uuid,
	"connected_at" timestamp with time zone,
	"scope" text,
	"tools" text[],
	"encrypted" text NOT NULL,
	"refreshing_until" timestamp with time zone
);
--> statement-breakpoint
CREATE TABLE "taskledger"."divergences" (
	"task_id" uuid NOT NULL,
	"since" timestamp with time zone DEFAULT now() NOT NULL,
	"strayed" boolean NOT NULL,
	"cause" text NOT NULL,
	"root_id" uuid,
	"held_ids" uuid[] NOT NULL,
	"deadlines" timestamp with time zone[] NOT NULL,
	CONSTRAINT "divergences_pkey" PRIMARY KEY("task_id")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."hidden_tools" (
	"name" text NOT NULL,
	"server" text NOT NULL,
	CONSTRAINT "hidden_tools_name_server_pk" PRIMARY KEY("name","server")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."hooks" (
	"name" text PRIMARY KEY NOT NULL,
	"event" text NOT NULL,
	"tool" text NOT NULL,
	"owner" text NOT NULL,
	"scopes" text[] DEFAULT '{}' NOT NULL,
	"base_url" text,
	"cursor" text NOT NULL,
	"alive_until" timestamp with time zone,
	"last_at" timestamp with time zone,
	"last_task_id" uuid,
	"gap_at" timestamp with time zone
);
--> statement-breakpoint
CREATE TABLE "taskledger"."idempotency_keys" (
	"id" text PRIMARY KEY NOT NULL,
	"task_id" uuid,
	"arguments_hash" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "taskledger"."key_checks" (
	"awaited" boolean NOT NULL,
	"id" bigint GENERATED ALWAYS AS IDENTITY (sequence name "taskledger"."key_checks_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"key" text NOT NULL,
	CONSTRAINT "key_checks_pkey" PRIMARY KEY("awaited","id")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."lease_copies" (
	"task_id" uuid PRIMARY KEY NOT NULL,
	"worker" text NOT NULL,
	"lease_token" integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE "taskledger"."ledger" (
	"id" boolean PRIMARY KEY DEFAULT true NOT NULL,
	"retention" interval,
	"erased_at" timestamp with time zone,
	"pruned_through" bigint,
	CONSTRAINT "has_one_row" CHECK (id),
	CONSTRAINT "retention_is_in_range" CHECK (retention between interval '0' and interval '1000 years')
);
--> statement-breakpoint
CREATE TABLE "taskledger"."live_attempts" (
	"task_id" uuid NOT NULL,
	"worker" text NOT NULL,
	"token" integer NOT NULL,
	"alive_until" timestamp with time zone NOT NULL,
	CONSTRAINT "live_attempts_pkey" PRIMARY KEY("task_id","worker","token")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."manual_runs" (
	"schedule" text NOT NULL,
	"token" text NOT NULL,
	"started_at" timestamp with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "manual_runs_pkey" PRIMARY KEY("schedule","token")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."message_keys" (
	"task_id" uuid NOT NULL,
	"key" text NOT NULL,
	"value_hash" text NOT NULL,
	CONSTRAINT "message_keys_pkey" PRIMARY KEY("task_id","key")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."plain_calls" (
	"task_id" uuid PRIMARY KEY NOT NULL,
	"key" text NOT NULL,
	"sent_key" text NOT NULL,
	"holder" uuid NOT NULL,
	"request" text,
	"opened_at" timestamp with time zone NOT NULL,
	"asked_at" timestamp with time zone,
	"seen_at" timestamp with time zone,
	"ended_at" timestamp with time zone,
	"joined_at" timestamp with time zone
);
--> statement-breakpoint
CREATE TABLE "taskledger"."rule_versions" (
	"version" integer PRIMARY KEY NOT NULL,
	"servers" json NOT NULL,
	"file" text NOT NULL,
	"saved_at" timestamp with time zone NOT NULL,
	"since" timestamp with time zone DEFAULT now() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "taskledger"."selection_batches" (
	"selection_id" text NOT NULL,
	"number" integer NOT NULL,
	"task_ids" uuid[] NOT NULL,
	"outcome" json,
	CONSTRAINT "selection_batches_pkey" PRIMARY KEY("selection_id","number")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."selections" (
	"id" text PRIMARY KEY NOT NULL,
	"counts" json NOT NULL,
	"expires_at" timestamp with time zone NOT NULL
);
--> statement-breakpoint
CREATE TABLE "taskledger"."server_tools" (
	"server_key" text NOT NULL,
	"name" text NOT NULL,
	"position" integer NOT NULL,
	"listing" json NOT NULL,
	"listed_at" timestamp with time zone NOT NULL,
	CONSTRAINT "server_tools_pkey" PRIMARY KEY("server_key","name")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."sign_ins" (
	"hash" text PRIMARY KEY NOT NULL,
	"tokens" text NOT NULL,
	"renewing_until" timestamp with time zone,
	"expires_at" timestamp with time zone NOT NULL
);
--> statement-breakpoint
CREATE TABLE "taskledger"."signal_keys" (
	"key" text PRIMARY KEY NOT NULL,
	"value" json NOT NULL,
	"sent_at" timestamp with time zone NOT NULL,
	"expires_at" timestamp with time zone NOT NULL,
	"sent_by" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "taskledger"."subscriptions" (
	"id" text PRIMARY KEY NOT NULL,
	"owner" text NOT NULL,
	"event" text NOT NULL,
	"arguments" json NOT NULL,
	"origin" text NOT NULL,
	"encrypted" text NOT NULL,
	"scopes" text[],
	"api_key_id" text,
	"cursor" text,
	"not_before" timestamp with time zone,
	"created_at" timestamp with time zone DEFAULT now() NOT NULL,
	"expires_at" timestamp with time zone NOT NULL,
	"last_delivery_at" timestamp with time zone,
	"last_error" text,
	"failed_since" timestamp with time zone
);
--> statement-breakpoint
CREATE TABLE "taskledger"."task_cards" (
	"task_id" uuid NOT NULL,
	"card" text,
	"reported" boolean DEFAULT false NOT NULL,
	CONSTRAINT "task_cards_pkey" PRIMARY KEY("task_id")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."task_joins" (
	"task_id" uuid NOT NULL,
	"id" bigint GENERATED ALWAYS AS IDENTITY (sequence name "taskledger"."task_joins_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	CONSTRAINT "task_joins_pkey" PRIMARY KEY("task_id","id")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."trees" (
	"task_id" uuid NOT NULL,
	"size" integer NOT NULL,
	CONSTRAINT "trees_pkey" PRIMARY KEY("task_id")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."webhook_posts" (
	"id" uuid PRIMARY KEY DEFAULT gen_random_uuid() NOT NULL,
	"subscription_id" text NOT NULL,
	"event_id" bigint,
	"failures" integer DEFAULT 0 NOT NULL,
	"next_at" timestamp with time zone DEFAULT now() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "taskledger"."withdrawn_questions" (
	"task_id" uuid NOT NULL,
	"name" text NOT NULL,
	"first_name" text NOT NULL,
	"root_id" uuid,
	"approvers" text,
	"at" timestamp with time zone NOT NULL,
	CONSTRAINT "withdrawn_questions_pkey" PRIMARY KEY("task_id","name")
);
--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" DROP CONSTRAINT "kind_is_known";--> statement-breakpoint
DROP INDEX "taskledger"."tasks_queue";--> statement-breakpoint
ALTER TABLE "taskledger"."workers" ALTER COLUMN "lease_ms" DROP DEFAULT;--> statement-breakpoint
ALTER TABLE "taskledger"."child_outcomes" ADD COLUMN "call_hash" text;--> statement-breakpoint
ALTER TABLE "taskledger"."child_outcomes" ADD COLUMN "latest_id" uuid;--> statement-breakpoint
ALTER TABLE "taskledger"."child_outcomes" ADD COLUMN "origin_id" uuid;--> statement-breakpoint
ALTER TABLE "taskledger"."child_outcomes" ADD COLUMN "had_journal" boolean;--> statement-breakpoint
ALTER TABLE "taskledger"."deliveries" ADD COLUMN "refusal" text;--> statement-breakpoint
ALTER TABLE "taskledger"."follow_ups" ADD COLUMN "id" bigint PRIMARY KEY NOT NULL GENERATED ALWAYS AS IDENTITY (sequence name "taskledger"."follow_ups_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1);--> statement-breakpoint
ALTER TABLE "taskledger"."rate_buckets" ADD COLUMN "release_at" timestamp with time zone;--> statement-breakpoint
ALTER TABLE "taskledger"."schedules" ADD COLUMN "started_by" text[];--> statement-breakpoint
ALTER TABLE "taskledger"."servers" ADD COLUMN "owners" integer DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE "taskledger"."task_events" ADD COLUMN "source_ids" uuid[];--> statement-breakpoint
ALTER TABLE "taskledger"."task_messages" ADD COLUMN "unreceived" boolean DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "call_seq" integer;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "optional" boolean DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "inside" text;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "next_calls" text[];--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "namesakes" text[];--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "key" text;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "keyed_at" timestamp with time zone;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "input_tokens" bigint;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "output_tokens" bigint;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "started_at" timestamp with time zone;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "later_tries" timestamp with time zone[];--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD COLUMN "thrown_in" integer;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "asked_at" timestamp with time zone;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "from_step" text;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "deadline_credit" double precision;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "clock_stopped_at" timestamp with time zone;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "tree_id" uuid;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "has_messages" boolean;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "lease_copied" boolean;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "has_undo" boolean;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "undo_of" uuid;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "undo_closed" boolean;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "undo_waits" boolean;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "sent_key" text;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "unique_key" text;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "started_by" text[];--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "hook_for" uuid;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "reported_steps" json;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "held_for" text;--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "edits" integer;--> statement-breakpoint
ALTER TABLE "taskledger"."tools" ADD COLUMN "paused_at" timestamp with time zone;--> statement-breakpoint
ALTER TABLE "taskledger"."tools" ADD COLUMN "paused_seconds" double precision;--> statement-breakpoint
ALTER TABLE "taskledger"."tools" ADD COLUMN "unique_path" text;--> statement-breakpoint
ALTER TABLE "taskledger"."tools" ADD COLUMN "unique_defaults" json;--> statement-breakpoint
ALTER TABLE "taskledger"."tools" ADD COLUMN "keys_given" boolean;--> statement-breakpoint
ALTER TABLE "taskledger"."tools" ADD COLUMN "server" text;--> statement-breakpoint
ALTER TABLE "taskledger"."tools" ADD COLUMN "server_tool" text;--> statement-breakpoint
ALTER TABLE "taskledger"."tools" ADD COLUMN "description" json;--> statement-breakpoint
ALTER TABLE "taskledger"."tools" ADD COLUMN "input_schema" json;--> statement-breakpoint
ALTER TABLE "taskledger"."tools" ADD COLUMN "unlisted" boolean;--> statement-breakpoint
ALTER TABLE "taskledger"."workers" ADD COLUMN "steady_from" timestamp with time zone DEFAULT now() NOT NULL;--> statement-breakpoint
ALTER TABLE "taskledger"."workers" ADD COLUMN "claim_error" text;--> statement-breakpoint
ALTER TABLE "taskledger"."callbacks" ADD CONSTRAINT "callbacks_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."connection_waits" ADD CONSTRAINT "connection_waits_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."divergences" ADD CONSTRAINT "divergences_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."idempotency_keys" ADD CONSTRAINT "idempotency_keys_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."live_attempts" ADD CONSTRAINT "live_attempts_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."manual_runs" ADD CONSTRAINT "manual_runs_schedule_schedules_name_fk" FOREIGN KEY ("schedule") REFERENCES "taskledger"."schedules"("name") ON DELETE cascade ON UPDATE cascade;--> statement-breakpoint
ALTER TABLE "taskledger"."message_keys" ADD CONSTRAINT "message_keys_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."plain_calls" ADD CONSTRAINT "plain_calls_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."selection_batches" ADD CONSTRAINT "selection_batches_selection_id_selections_id_fk" FOREIGN KEY ("selection_id") REFERENCES "taskledger"."selections"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."task_cards" ADD CONSTRAINT "task_cards_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."task_joins" ADD CONSTRAINT "task_joins_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."trees" ADD CONSTRAINT "trees_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."webhook_posts" ADD CONSTRAINT "webhook_posts_subscription_id_subscriptions_id_fk" FOREIGN KEY ("subscription_id") REFERENCES "taskledger"."subscriptions"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."withdrawn_questions" ADD CONSTRAINT "withdrawn_questions_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE UNIQUE INDEX "callbacks_by_task" ON "taskledger"."callbacks" USING btree ("task_id","name");--> statement-breakpoint
CREATE INDEX "divergences_by_root" ON "taskledger"."divergences" USING btree ("root_id");--> statement-breakpoint
CREATE INDEX "idempotency_keys_by_task" ON "taskledger"."idempotency_keys" USING btree ("task_id");--> statement-breakpoint
CREATE INDEX "plain_calls_by_key" ON "taskledger"."plain_calls" USING btree ("key");--> statement-breakpoint
CREATE INDEX "selections_expiry" ON "taskledger"."selections" USING btree ("expires_at");--> statement-breakpoint
CREATE INDEX "signal_keys_by_expiry" ON "taskledger"."signal_keys" USING btree ("expires_at");--> statement-breakpoint
CREATE INDEX "subscriptions_by_owner" ON "taskledger"."subscriptions" USING btree ("owner");--> statement-breakpoint
CREATE INDEX "webhook_posts_by_subscription" ON "taskledger"."webhook_posts" USING btree ("subscription_id","event_id");--> statement-breakpoint
CREATE INDEX "withdrawn_questions_by_root" ON "taskledger"."withdrawn_questions" USING btree ("root_id","at") WHERE root_id is not null;--> statement-breakpoint
CREATE INDEX "withdrawn_questions_approvals" ON "taskledger"."withdrawn_questions" USING btree ("at") WHERE approvers is not null;--> statement-breakpoint
CREATE INDEX "child_outcomes_failed" ON "taskledger"."child_outcomes" USING btree ("latest_id") WHERE latest_id is not null;--> statement-breakpoint
CREATE INDEX "rate_buckets_due" ON "taskledger"."rate_buckets" USING btree ("release_at") WHERE release_at is not null;--> statement-breakpoint
CREATE INDEX "task_steps_closed_by_root" ON "taskledger"."task_steps" USING btree ("root_id","settled_at") WHERE root_id is not null and state <> 'waiting';--> statement-breakpoint
CREATE INDEX "task_steps_closed_approvals" ON "taskledger"."task_steps" USING btree ("settled_at") WHERE approvers is not null and state <> 'waiting';--> statement-breakpoint
CREATE INDEX "task_steps_by_approver" ON "taskledger"."task_steps" USING btree ("settled_by","settled_at") WHERE approvers is not null and state = 'done';--> statement-breakpoint
CREATE INDEX "task_steps_by_key" ON "taskledger"."task_steps" USING btree ("key","state") WHERE key is not null;--> statement-breakpoint
CREATE INDEX "tasks_held" ON "taskledger"."tasks" USING btree ("held_for") WHERE held_for is not null and finished_at is null;--> statement-breakpoint
CREATE INDEX "tasks_expired_by_owner" ON "taskledger"."tasks" USING btree ("owner") WHERE expired;--> statement-breakpoint
CREATE INDEX "tasks_at_rest" ON "taskledger"."tasks" USING btree ("tool") WHERE queued_at is null and worker is null;--> statement-breakpoint
CREATE INDEX "tasks_waiting" ON "taskledger"."tasks" USING btree (coalesce(waiting_for, 'outside'),"id") WHERE finished_at is null and worker is null and queued_at is null;--> statement-breakpoint
CREATE INDEX "tasks_of_adapters" ON "taskledger"."tasks" USING btree ("id") WHERE deadline_at is null;--> statement-breakpoint
CREATE INDEX "tasks_undos" ON "taskledger"."tasks" USING btree ("undo_of") WHERE undo_of is not null;--> statement-breakpoint
CREATE INDEX "tasks_open_undos" ON "taskledger"."tasks" USING btree ("owner") WHERE waiting_for = 'earlier' or (undo_of is not null and (status <> 'completed' or is_error) and undo_closed is null);--> statement-breakpoint
CREATE UNIQUE INDEX "tasks_unique" ON "taskledger"."tasks" USING btree ("unique_key","owner","tool") WHERE unique_key is not null and finished_at is null;--> statement-breakpoint
CREATE UNIQUE INDEX "tasks_unique_as_sent" ON "taskledger"."tasks" USING btree ("sent_key","owner","tool") WHERE sent_key is not null and finished_at is null;--> statement-breakpoint
CREATE INDEX "tasks_queue" ON "taskledger"."tasks" USING btree ("tool","owner","limit_key","priority" DESC NULLS FIRST,"queued_at") WHERE queued_at is not null and not suspect and held_for is null;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD CONSTRAINT "kind_is_known" CHECK (kind in ('step', 'failure', 'sleep', 'signal', 'question', 'message', 'children', 'patch', 'defaults', 'late', 'repeat', 'began', 'final', 'unheard', 'tail'));

-- sql/tables/callbacks.sql
comment on table taskledger.callbacks is
  'The URLs that ctx.callbackUrl has given out. A URL''s token is never stored.';
comment on column taskledger.callbacks.hash is 'The SHA-256 of the token.';
comment on column taskledger.callbacks.task_id is
  'The task that it signals. A resume moves it to the new task.';
comment on column taskledger.callbacks.name is 'The name of the signal.';
comment on column taskledger.callbacks.seed is 'The task that made it, from whose id the token is derived.';
comment on column taskledger.callbacks.inside is 'The step whose function first asked for it, if one did.';
comment on column taskledger.callbacks.base_url is
  'The server''s address when the URL was first given out, so that every replay gets the same URL.';
comment on column taskledger.callbacks.late_value is
  'What was posted after its wait had timed out, or the task had ended. A resume gets it.';

comment on table taskledger.callback_secret is
  'What the tokens of callback URLs, and the secrets of live cards, are derived from. Whoever reads it can make any task''s URL.';
comment on column taskledger.callback_secret.id is 'Always true, so that there is one row at most.';
comment on column taskledger.callback_secret.secret is 'Random, and made at first use.';

-- sql/tables/child_outcomes.sql
comment on table taskledger.child_outcomes is
  'How each awaited child ended. The parent reads this copy, which outlives the child''s TTL.';
comment on column taskledger.child_outcomes.task_id is
  'The parent. Its outcomes are removed with it.';
comment on column taskledger.child_outcomes.child_id is
  'The child.';
comment on column taskledger.child_outcomes.index is
  'Its place in the map, from 0. Negative if a resumed map no longer has its item.';
comment on column taskledger.child_outcomes.name is
  'The name of the ctx.call or ctx.map.';
comment on column taskledger.child_outcomes.status is
  'The child''s final status.';
comment on column taskledger.child_outcomes.failure is
  'Why it did not succeed. Null when it did.';
comment on column taskledger.child_outcomes.result is
  'Its tool result.';
comment on column taskledger.child_outcomes.call_hash is
  'A hash of its tool and arguments. The outcome is kept only for the same ones.';
comment on column taskledger.child_outcomes.latest_id is
  'For a failure: the child, or the task that it has since been resumed or retried as.';
comment on column taskledger.child_outcomes.origin_id is
  'For a failure: the task from which its steps'' idempotency keys are made.';
comment on column taskledger.child_outcomes.had_journal is
  'For a failure: whether it had stored anything. If so, it can be resumed only while its row exists.';

-- sql/tables/connections.sql
comment on table taskledger.connections is
  'What a person has given for another MCP server: secrets, or an OAuth sign-in. Deleting a row ends it.';
comment on column taskledger.connections.id is
  'The hash of the server''s name and address, a dot, and a hash of the owner. So no token follows an entry to another address.';
comment on column taskledger.connections.server is 'The name of the entry in the file.';
comment on column taskledger.connections.owner is 'Whose it is. Null for a shared server.';
comment on column taskledger.connections.version is
  'New each time that something is given, which restarts the owner''s process or session. Null while nothing is.';
comment on column taskledger.connections.connected_at is 'When something was last given.';
comment on column taskledger.connections.scope is 'The OAuth scopes that were granted.';
comment on column taskledger.connections.tools is 'The tools that the server last listed to this owner.';
comment on column taskledger.connections.encrypted is
  'The secrets, the tokens and any sign-in under way, encrypted with TASKLEDGER_SECRET_KEY.';
comment on column taskledger.connections.refreshing_until is
  'Until then, one process is refreshing the tokens and no other may.';

comment on table taskledger.connection_waits is 'The tasks that have asked a person to connect to a server.';
comment on column taskledger.connection_waits.task_id is 'The task.';
comment on column taskledger.connection_waits.question is 'How the names of its questions for this begin.';
comment on column taskledger.connection_waits.connection_id is 'The connection, which need not exist yet.';
comment on column taskledger.connection_waits.version is
  'The version that was not enough. The task goes on once there is another.';

comment on table taskledger.server_tools is
  'The tools that servers have listed to people who connected, so that every process can serve them.';
comment on column taskledger.server_tools.server_key is 'The hash of the server''s name and address.';
comment on column taskledger.server_tools.name is 'The server''s own name for the tool.';
comment on column taskledger.server_tools.position is 'Its place in the list.';
comment on column taskledger.server_tools.listing is 'The tool as it was listed, without secrets.';
comment on column taskledger.server_tools.listed_at is 'When the listing last changed.';

-- sql/tables/deliveries.sql
comment on table taskledger.deliveries is
  'Which of a session''s streams carries a question or a status, so that none is sent twice at once.';
comment on column taskledger.deliveries.task_id is 'The task.';
comment on column taskledger.deliveries.session is 'The session.';
comment on column taskledger.deliveries.topic is 'The status, or one question.';
comment on column taskledger.deliveries.stream is 'The stream that carries it.';
comment on column taskledger.deliveries.held_until is
  'When another stream may take over, unless this is renewed.';
comment on column taskledger.deliveries.refusal is
  'Why the client''s answer was refused, or empty if it could not ask. The topic is then free again.';

-- sql/tables/divergences.sql
comment on table taskledger.divergences is
  'A row for each task that is in the phase diverged.';
comment on column taskledger.divergences.task_id is 'The task.';
comment on column taskledger.divergences.since is 'When it diverged.';
comment on column taskledger.divergences.strayed is
  'Its handler went on while it was parked. Otherwise a replay did not fit its journal.';
comment on column taskledger.divergences.cause is 'What was expected, and what the handler did.';
comment on column taskledger.divergences.held_ids is
  'The task, and those that wait for it. Their deadlines do not run.';
comment on column taskledger.divergences.deadlines is 'Their deadlines when it diverged.';
comment on column taskledger.divergences.root_id is
  'For a child, the task whose status message tells its client.';

-- sql/tables/follow_ups.sql
-- Rows come and go all the time, and few stay.
alter table taskledger.follow_ups set (
  autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000
);

comment on table taskledger.follow_ups is
  'What a task has yet to learn about its children. A row stays only while a lock is in the way.';
comment on column taskledger.follow_ups.task_id is
  'The parent or root.';
comment on column taskledger.follow_ups.name is
  'The ctx.call or ctx.map. Null when the task has ended, or a child''s questions have changed.';
comment on column taskledger.follow_ups.finished is
  'How many children have finished.';
comment on column taskledger.follow_ups.freed is
  'How many more children may start.';
comment on column taskledger.follow_ups.failed_index is
  'The place of a child that did not succeed.';
comment on column taskledger.follow_ups.id is
  'Gives the row a key, without which a published table refuses deletes.';

-- sql/tables/hooks.sql
comment on table taskledger.hooks is
  'The hooks that code has declared. One whose row is deleted starts again from the present.';
comment on column taskledger.hooks.name is 'The name of the hook.';
comment on column taskledger.hooks.event is 'The event for which it starts a task.';
comment on column taskledger.hooks.tool is 'The tool that it starts.';
comment on column taskledger.hooks.owner is 'The owner of its tasks.';
comment on column taskledger.hooks.scopes is 'The scopes of its tasks.';
comment on column taskledger.hooks.base_url is
  'Where people reach the server, from the last process that knew.';
comment on column taskledger.hooks.cursor is 'Which events of the history have been read for it.';
comment on column taskledger.hooks.alive_until is
  'Renewed by the processes that declare it. Null once a reload has taken it out.';
comment on column taskledger.hooks.last_at is 'When it last started a task.';
comment on column taskledger.hooks.last_task_id is 'That task.';
comment on column taskledger.hooks.gap_at is
  'When it last found that history was pruned before it had read it.';

-- sql/tables/idempotency_keys.sql
comment on table taskledger.idempotency_keys is
  'The idempotency keys of starts of unique tools, several of which can lead to one task.';
comment on column taskledger.idempotency_keys.id is 'A hash of the owner, the tool and the key.';
comment on column taskledger.idempotency_keys.task_id is
  'The task that the key returns. It is null only inside the statement that starts it.';
comment on column taskledger.idempotency_keys.arguments_hash is
  'A hash of the arguments that came with the key, which may differ from the task''s.';

-- sql/tables/lease_copies.sql
comment on table taskledger.lease_copies is
  'Internal: the leases of attempts that run repeatable read or serializable transactions. A renewal leaves its row unchanged.';
comment on column taskledger.lease_copies.task_id is 'The task.';
comment on column taskledger.lease_copies.worker is 'The worker that holds it.';
comment on column taskledger.lease_copies.lease_token is 'The token of that worker''s claim.';

-- sql/tables/ledger.sql
comment on table taskledger.ledger is 'One row, with what holds for every process of the ledger.';
comment on column taskledger.ledger.id is 'Always true, so that there is one row.';
comment on column taskledger.ledger.retention is
  'How long a task stays after its TTL. A process that is given TASKLEDGER_RETENTION sets it. While it is null, no task is removed.';
comment on column taskledger.ledger.erased_at is
  'When the latest erasure ended. Processes drop what other servers wrote to stderr before it.';
comment on column taskledger.ledger.pruned_through is
  'The highest event id that was pruned. A subscriber whose cursor is behind it is told of a gap.';

-- sql/tables/live_attempts.sql
comment on table taskledger.live_attempts is
  'The attempts whose code an undo must wait for. A step that ignores its signal outlives its attempt''s lease.';
comment on column taskledger.live_attempts.task_id is 'The task.';
comment on column taskledger.live_attempts.worker is 'The worker that runs the code.';
comment on column taskledger.live_attempts.token is 'The lease token that the attempt had.';
comment on column taskledger.live_attempts.alive_until is
  'When the worker counts as dead, unless it renews this.';

-- sql/tables/manual_runs.sql
comment on table taskledger.manual_runs is
  'The console''s "Run now" forms that have started a run, so that none starts a second.';
comment on column taskledger.manual_runs.schedule is 'The schedule. Its rows are removed with it.';
comment on column taskledger.manual_runs.token is 'The form''s random token.';
comment on column taskledger.manual_runs.started_at is
  'When it was sent. A later run removes the rows that are 30 days old.';

-- sql/tables/message_keys.sql
comment on table taskledger.message_keys is
  'The idempotency keys of the messages that each task was sent.';
comment on column taskledger.message_keys.task_id is 'The task. Its keys are removed with it.';
comment on column taskledger.message_keys.key is 'The sender''s key.';
comment on column taskledger.message_keys.value_hash is
  'Tells a repeat from another message under the same key.';

-- sql/tables/plain_calls.sql
comment on table taskledger.plain_calls is
  'MCP calls without task support that have not had their result, so that a repeat can join their task.';
comment on column taskledger.plain_calls.task_id is 'The task that the call made or joined.';
comment on column taskledger.plain_calls.key is
  'A hash of the owner, the tool and the arguments, which equal calls share.';
comment on column taskledger.plain_calls.sent_key is
  'A hash of the arguments as they were sent, which shows whether the task was edited.';
comment on column taskledger.plain_calls.holder is 'The process that took the call.';
comment on column taskledger.plain_calls.request is
  'The call''s key in cancelled_requests, on the 2025 wire.';
comment on column taskledger.plain_calls.opened_at is 'When the call made or joined its task.';
comment on column taskledger.plain_calls.asked_at is
  'When an equal call asked whether this one is still open. Its process clears it to say yes.';
comment on column taskledger.plain_calls.seen_at is 'When its process last said so.';
comment on column taskledger.plain_calls.ended_at is
  'Equal calls that arrive from this time on are repeats. Null while it is open, and -infinity if it was cut short.';
comment on column taskledger.plain_calls.joined_at is 'When a repeat last joined the task.';

-- sql/tables/rate_buckets.sql
comment on table taskledger.rate_buckets is
  'Where each rate limit stands for each key. A key that has been idle has no row.';
comment on column taskledger.rate_buckets.id is
  'A hash of the limit and the key.';
comment on column taskledger.rate_buckets.next_at is
  'When the starts so far will have been paid for, at the limit''s rate.';
comment on column taskledger.rate_buckets.release_at is
  'When claims will look again at the tasks that name it in held_for. Null if there are none.';

-- sql/tables/rules.sql
comment on table taskledger.rule_versions is
  'Each version of the rules for other MCP servers. The highest is in force, and the view rules shows it.';
comment on column taskledger.rule_versions.version is 'Counts from 1.';
comment on column taskledger.rule_versions.servers is 'A list of the entries, each with its name and rules.';
comment on column taskledger.rule_versions.file is 'The host and path of the file that it came from.';
comment on column taskledger.rule_versions.saved_at is 'When that file was saved, by its own account.';
comment on column taskledger.rule_versions.since is 'When it came into force.';

comment on table taskledger.hidden_tools is
  'Internal: the tools that rules hide, so that a handler which calls one is told why it cannot.';
comment on column taskledger.hidden_tools.name is 'The name that it would be served under.';
comment on column taskledger.hidden_tools.server is 'The entry that has it.';

comment on table taskledger.awaited_tools is
  'Internal: unknown tools that children wait for, since a server that is not up may have them.';
comment on column taskledger.awaited_tools.name is 'The name that the handler gave.';

-- sql/tables/schedules.sql
comment on table taskledger.schedules is
  'Tasks that start at set times. schedule_overview is easier to read.';
comment on column taskledger.schedules.name is 'The name of the schedule.';
comment on column taskledger.schedules.tool is 'The tool that it starts.';
comment on column taskledger.schedules.owner is 'The owner of its tasks.';
comment on column taskledger.schedules.started_by is
  'The operators who made or replaced it. They cannot approve its tasks.';
comment on column taskledger.schedules.cron is 'Five fields, or six with seconds first.';
comment on column taskledger.schedules.time_zone is 'The zone in which cron is read.';
comment on column taskledger.schedules.overlap is
  'What a time does while the last run is unfinished: skip or allow.';
comment on column taskledger.schedules.last_at is 'The time of its last run.';
comment on column taskledger.schedules.last_task_id is 'The task of its last run.';
comment on column taskledger.schedules.arguments is 'The arguments of its tasks.';
comment on column taskledger.schedules.scopes is 'The scopes of its tasks.';
comment on column taskledger.schedules.paused is
  'Its times pass without a run until taskledger.unpause().';
comment on column taskledger.schedules.next_at is
  'No earlier time will run. A process moves it on to the next time of cron.';
comment on column taskledger.schedules.skipped_at is
  'The latest time that was skipped since its last run.';
comment on column taskledger.schedules.problem is 'Why its cron or time_zone cannot be read.';
comment on column taskledger.schedules.declared_in is
  'The schedule_declarations that have it. Empty for one that was made at run time.';

comment on table taskledger.schedule_declarations is
  'Each set of schedules that processes have declared in their code.';
comment on column taskledger.schedule_declarations.id is
  'A hash of the schedules'' names, so that replicas share a row.';
comment on column taskledger.schedule_declarations.alive_until is
  'Live processes keep moving it on. After it, the schedules are retired.';

-- sql/tables/selections.sql
comment on table taskledger.selections is
  'What each confirmation of a bulk change has counted. It holds no name, filter or message.';
comment on column taskledger.selections.id is
  'A hash of the action, the filter and a random token that only the operator has.';
comment on column taskledger.selections.counts is 'The figures that the operator was shown.';
comment on column taskledger.selections.expires_at is 'After this it cannot be used, and is removed.';

comment on table taskledger.selection_batches is
  'The tasks of a selection. Each batch is changed in one transaction.';
comment on column taskledger.selection_batches.selection_id is 'The selection.';
comment on column taskledger.selection_batches.number is 'Its place in the selection, from 0.';
comment on column taskledger.selection_batches.task_ids is 'The tasks. Empty once the batch is done.';
comment on column taskledger.selection_batches.outcome is
  'What became of them. Null until the batch is done.';

-- sql/tables/servers.sql
comment on table taskledger.servers is
  'The other MCP servers (--servers), as each process that uses them sees them.';
comment on column taskledger.servers.process is 'Its host, its process id and a random part.';
comment on column taskledger.servers.name is 'The name of the entry in the file.';
comment on column taskledger.servers.state is
  'starting, up, unresponsive, down, on demand if it answers only those who have connected, or skipped for an entry that points at taskledger itself.';
comment on column taskledger.servers.message is 'Why it is not up.';
comment on column taskledger.servers.stderr is 'The end of its standard error and of its stray standard output, without secrets.';
comment on column taskledger.servers.tools is 'How many of its tools are served.';
comment on column taskledger.servers.owners is 'How many owners have a process or session of it.';
comment on column taskledger.servers.restarts is 'How often it was started or connected to again.';
comment on column taskledger.servers.since is 'When it came into this state.';
comment on column taskledger.servers.alive_until is 'The row counts as current until then.';

-- sql/tables/sign_ins.sql
comment on table taskledger.sign_ins is
  'Browsers that are signed in to the pages with an OAuth token. A row is unreadable without its cookie.';
comment on column taskledger.sign_ins.hash is 'The SHA-256 of the cookie.';
comment on column taskledger.sign_ins.tokens is 'The tokens, encrypted with the cookie as the key.';
comment on column taskledger.sign_ins.renewing_until is
  'Until then, one process is renewing the tokens and no other may.';
comment on column taskledger.sign_ins.expires_at is 'When the person must sign in again.';

-- sql/tables/signal_keys.sql
comment on table taskledger.signal_keys is
  'The signals that were sent by key, which are kept for seven days.';
comment on column taskledger.signal_keys.key is 'What a ctx.waitFor gives as its key.';
comment on column taskledger.signal_keys.value is 'The first value that was sent.';
comment on column taskledger.signal_keys.sent_at is 'When it was sent, which may be before its commit.';
comment on column taskledger.signal_keys.expires_at is
  'A wait that begins after this does not get it, and the key can be used again.';
comment on column taskledger.signal_keys.sent_by is 'Who sent it.';

-- Rows come and go all the time, and few stay.
alter table taskledger.key_checks set (
  autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000
);

comment on table taskledger.key_checks is
  'Keys that have a new signal or a new wait, and that a worker has yet to look at.';
comment on column taskledger.key_checks.awaited is
  'A task was seen to wait for the key, so it goes before the others.';
comment on column taskledger.key_checks.id is 'Its place in line.';
comment on column taskledger.key_checks.key is 'The key.';

-- sql/tables/subscriptions.sql
comment on table taskledger.subscriptions is
  'The webhooks that clients have asked for with events/subscribe. Deleting a row ends it.';
comment on column taskledger.subscriptions.id is 'A hash of the owner, URL, event and arguments.';
comment on column taskledger.subscriptions.owner is 'Who subscribed.';
comment on column taskledger.subscriptions.event is 'The name of the event.';
comment on column taskledger.subscriptions.arguments is 'The task or tool that it is limited to.';
comment on column taskledger.subscriptions.origin is 'The scheme, host and port of its URL.';
comment on column taskledger.subscriptions.encrypted is
  'Its URL and signing secrets, encrypted with the key whose id stands before the dot.';
comment on column taskledger.subscriptions.scopes is
  'The scopes whose approvals it gets. Null means all, with authentication off.';
comment on column taskledger.subscriptions.api_key_id is
  'The API key that last refreshed it, if one did. It ends when that key does.';
comment on column taskledger.subscriptions.cursor is
  'Which events of the history have been read for it. Null until the request has succeeded.';
comment on column taskledger.subscriptions.not_before is
  'Earlier events are not replayed, as the client asked with maxAgeMs.';
comment on column taskledger.subscriptions.created_at is 'When it was made.';
comment on column taskledger.subscriptions.expires_at is 'When it ends, unless it is refreshed.';
comment on column taskledger.subscriptions.last_delivery_at is 'When a POST last succeeded.';
comment on column taskledger.subscriptions.last_error is 'Why the latest POST failed, if it did.';
comment on column taskledger.subscriptions.failed_since is 'The first failure since a POST succeeded.';

comment on table taskledger.webhook_posts is 'What a subscription''s receiver has yet to accept.';
comment on column taskledger.webhook_posts.id is 'Gives the webhook-id, which every try keeps.';
comment on column taskledger.webhook_posts.subscription_id is 'The subscription.';
comment on column taskledger.webhook_posts.event_id is
  'The row of the history. Null for the notice that events were skipped.';
comment on column taskledger.webhook_posts.failures is 'How many tries have failed.';
comment on column taskledger.webhook_posts.next_at is
  'When it is tried next. A process that takes it moves this on, in case that process dies.';

-- sql/tables/task_cards.sql
comment on table taskledger.task_cards is
  'What the live cards of one task in MCP clients must agree on. It grants no access.';
comment on column taskledger.task_cards.task_id is 'The task.';
comment on column taskledger.task_cards.card is
  'The random id of the card that shows the task now. Its other cards fold.';
comment on column taskledger.task_cards.reported is
  'The model has been told that the task ended, so no card tells it again.';

-- sql/tables/task_events.sql
alter index taskledger.task_events_by_task set (fillfactor = 45);

comment on table taskledger.task_events is
  'The history. Triggers write it, it outlives the tasks, and only taskledger.prune() removes any.';
comment on column taskledger.task_events.id is 'The order of the events of one task.';
comment on column taskledger.task_events.task_id is
  'The task. Null on the event of a prune, a pause, a schedule, or a change of the retention or the rules.';
comment on column taskledger.task_events.at is 'When it happened.';
comment on column taskledger.task_events.event is
  'created, joined, started, resumed, waiting, woken, released, diverged, proceeded, retrying, lease_lapsed, status_changed, completed, failed, cancelled, expired, removed, updated, edited, step_began, step_saved, step_ended_late, step_failed, step_kept, patched, withdrawn, message_sent, received, message_unreceived, step_edited, step_removed, asked, answered, signalled, timed_out, paused, unpaused, scheduled, unscheduled, skipped, retention_changed, rules_changed, pruned or erased.';
comment on column taskledger.task_events.status is 'The task''s status after the event.';
comment on column taskledger.task_events.attempt is 'The task''s attempt at the time.';
comment on column taskledger.task_events.tool is 'The task''s tool.';
comment on column taskledger.task_events.owner is 'The task''s owner.';
comment on column taskledger.task_events.actor is
  'Who did it, by their own account: an owner, a worker, an operator, the sweeper, or "sql". The setting taskledger.actor gives it.';
comment on column taskledger.task_events.db_user is
  'The role that was logged in, as Postgres knows it.';
comment on column taskledger.task_events.message is
  'The cause, the status message or the name of the step.';
comment on column taskledger.task_events.detail is
  'The question, the answer, or what an edit changed.';
comment on column taskledger.task_events.source_ids is
  'On "created", the tasks whose data this one was given: its parent, the task that it retries, and the one whose failure or event it is for. Erasure follows them. The sealed message names the same tasks.';

-- sql/tables/task_joins.sql
comment on table taskledger.task_joins is
  'One row for each start that returned an unfinished task, and made none.';
comment on column taskledger.task_joins.task_id is 'The task. Its joins are removed with it.';
comment on column taskledger.task_joins.id is 'The order in which they came.';

-- sql/tables/task_messages.sql
comment on table taskledger.task_messages is
  'Each task''s inbox. A message that is received moves to task_steps.';
comment on column taskledger.task_messages.task_id is
  'The task. Its messages are removed with it.';
comment on column taskledger.task_messages.id is
  'The order in which they were sent.';
comment on column taskledger.task_messages.sent_at is
  'When it was sent.';
comment on column taskledger.task_messages.value is
  'The message.';
comment on column taskledger.task_messages.unreceived is
  'The task has ended without receiving it.';

-- sql/tables/task_steps.sql
comment on table taskledger.task_steps is
  'What a replay reads: a task''s stored steps, failures and waits.';
comment on column taskledger.task_steps.task_id is 'The task. Its steps are removed with it.';
comment on column taskledger.task_steps.kind is
  'step, failure (of a step), sleep, signal, question, message, children, or patch (a ctx.patched that was true). The others are bookkeeping: the defaults of the arguments; late, for a call that followed an await outside a step; repeat, for a step that gets a new idempotency key; began, for a call that has an undo; unheard, for a message that a receive took and the handler did not get, or the key of a wait that was withdrawn; tail, for an outcome after which the handler awaited something outside a step; and final, for one that a resume has kept from a task that succeeded, and that is never undone.';
comment on column taskledger.task_steps.name is 'The name that the handler gave it.';
comment on column taskledger.task_steps.state is
  'waiting, done, timed_out, or again: a failure whose step is to run again.';
comment on column taskledger.task_steps.message is 'What the status message says while it waits.';
comment on column taskledger.task_steps.request is 'The message and schema of a question.';
comment on column taskledger.task_steps.value is
  'The value of a step, signal or message, the answer to a question, the small result of a ctx.call, or the error of a failure.';
comment on column taskledger.task_steps.created_at is 'When it was first recorded.';
comment on column taskledger.task_steps.wake_at is 'When a sleep ends or a wait times out.';
comment on column taskledger.task_steps.settled_at is 'When it stopped waiting.';
comment on column taskledger.task_steps.seq is
  'Its place in the order in which the handler saw things settle. Null until it has seen it.';
comment on column taskledger.task_steps.tries is
  'On a failure, how many tries of its own retry budget the step has used.';
comment on column taskledger.task_steps.blamed is
  'The task ended on this failure. A resume runs it again, unless other calls followed it.';
comment on column taskledger.task_steps.settled_by is
  'Who answered the question, or sent the signal.';
comment on column taskledger.task_steps.approvers is
  'The scope that whoever answers the question needs.';
comment on column taskledger.task_steps.root_id is
  'On a child''s question, the task whose client is asked.';
comment on column taskledger.task_steps.children_left is
  'How many of its children have not finished.';
comment on column taskledger.task_steps.call_seq is
  'The seq that the next outcome had when the handler made the call. Null if that is its own seq, or if no run has called it, as for an early signal.';
comment on column taskledger.task_steps.optional is
  'A replay need not call it: an operator has let the task proceed, or an earlier release stored it without its order.';
comment on column taskledger.task_steps.inside is
  'The step whose function ran this one.';
comment on column taskledger.task_steps.next_calls is
  'The first calls that the handler made after it had got this failure.';
comment on column taskledger.task_steps.namesakes is
  'The classes that the handler tested this failure against, and that only share a name with its own.';
comment on column taskledger.task_steps.key is
  'The key that a ctx.waitFor gave. A signal sent with that key ends the wait.';
comment on column taskledger.task_steps.keyed_at is
  'When the wait for that key began. It does not get a signal that had expired by then.';
comment on column taskledger.task_steps.input_tokens is
  'For an agent''s model call, the tokens of its prompt. A resume does not copy them, so each is counted once.';
comment on column taskledger.task_steps.output_tokens is
  'For an agent''s model call, the tokens of its reply.';
comment on column taskledger.task_steps.started_at is
  'When the try began that ended at created_at. Null for a wait, and for a step that took under a millisecond. A transaction began at settled_at.';
comment on column taskledger.task_steps.later_tries is
  'On a failure, the start and the end of each further try that failed, for the latest 50.';
comment on column taskledger.task_steps.thrown_in is
  'The latest of the task''s runs whose handler threw this failure, or an error that it caused.';

-- sql/tables/tasks.sql
-- Every task is written three times or more. Free space keeps renewals and progress on the
-- row's own page, and a low threshold vacuums the queue among many finished rows.
alter table taskledger.tasks set (
  fillfactor = 85,
  autovacuum_vacuum_scale_factor = 0.01,
  autovacuum_vacuum_threshold = 5000,
  autovacuum_analyze_scale_factor = 0.02,
  vacuum_index_cleanup = on
);

-- These grow at one end, and then each entry is written twice more. Room for that spares Postgres
-- the search for dead entries that comes before a page split.
alter index taskledger.tasks_pkey set (fillfactor = 30);

alter index taskledger.tasks_by_owner set (fillfactor = 30);

alter index taskledger.tasks_children set (fillfactor = 30);

comment on table taskledger.tasks is
  'One row for each task, until its TTL and the retention period have both passed.';
comment on column taskledger.tasks.id is 'A UUIDv7, so ids sort by creation.';
comment on column taskledger.tasks.owner is
  'The caller that the task belongs to. With authentication off it is "local".';
comment on column taskledger.tasks.tool is 'The name of the tool.';
comment on column taskledger.tasks.status is
  'working, input_required, completed, failed or cancelled. The last three are final.';
comment on column taskledger.tasks.status_message is
  'The latest progress message, open question or cause of failure, as clients see it.';
comment on column taskledger.tasks.attempt is
  'The number of the latest attempt. It is 0 before the first.';
comment on column taskledger.tasks.failures is
  'How many attempts have been used up, by a throw or by a lapsed lease.';
comment on column taskledger.tasks.lapses is 'How many of those were lapsed leases.';
comment on column taskledger.tasks.priority is 'Higher starts first, among one owner''s tasks.';
comment on column taskledger.tasks.lease_token is
  'With worker, the fencing token that each write of the running attempt must show.';
comment on column taskledger.tasks.poll_interval_ms is 'How often clients are asked to poll.';
comment on column taskledger.tasks.is_error is
  'The result has isError set. 2025 clients see such a task as failed.';
comment on column taskledger.tasks.suspect is
  'It may have killed a worker, so it starts with a worker to itself.';
comment on column taskledger.tasks.expired is
  'A sweeper has seen expires_at pass. Reads go by expires_at itself.';
comment on column taskledger.tasks.ttl_ms is
  'How long clients can read the task after it finishes. Null is unlimited.';
comment on column taskledger.tasks.created_at is 'When the task was created.';
comment on column taskledger.tasks.updated_at is 'When something that clients see last changed.';
comment on column taskledger.tasks.queued_at is
  'Since when it has been ready for a worker. Null when it is not.';
comment on column taskledger.tasks.wake_at is
  'When its start time, backoff, sleep or time-out is due.';
comment on column taskledger.tasks.lease_until is
  'When the running attempt is given up, unless its worker renews the lease.';
comment on column taskledger.tasks.deadline_at is
  'When it fails if it is still unfinished. Null on a task made by drizzleTaskAdapter, which counts the TTL from creation.';
comment on column taskledger.tasks.finished_at is 'When the status became final.';
comment on column taskledger.tasks.expires_at is
  'When it disappears for MCP clients. It is set when the task finishes.';
comment on column taskledger.tasks.progress is 'The latest progress that the handler reported.';
comment on column taskledger.tasks.total is 'What progress counts up to, if that is known.';
comment on column taskledger.tasks.progress_at is 'When progress was last reported.';
comment on column taskledger.tasks.worker is 'The worker that holds it now.';
comment on column taskledger.tasks.waiting_for is
  'What a parked task waits for: sleep, signal, answer, message, children, its turn in a map, a step''s backoff, retry_after, an outside worker, earlier work that must stop or be undone first, or, when it has diverged, code that fits.';
comment on column taskledger.tasks.last_error is 'The latest error of any attempt.';
comment on column taskledger.tasks.created_by is
  'The actor that created it, unless that was plain SQL.';
comment on column taskledger.tasks.started_by is
  'The operators who scheduled, ran, retried or resumed it, or a task that it stems from. They cannot approve it.';
comment on column taskledger.tasks.idempotency_key is
  'A repeated start with this key, owner and tool returns this task.';
comment on column taskledger.tasks.retry_of is 'The finished task that this one repeats.';
comment on column taskledger.tasks.scopes is
  'The creator''s scopes, which each attempt gets in ctx.auth.';
comment on column taskledger.tasks.arguments is
  'The arguments, exactly as they came. Query them through taskledger.readable().';
comment on column taskledger.tasks.result is
  'The tool result, exactly as it came. Query it through taskledger.readable().';
comment on column taskledger.tasks.error is
  'The JSON-RPC error of a task whose handler threw for good.';
comment on column taskledger.tasks.runs is
  'How many times a worker has claimed it.';
comment on column taskledger.tasks.limit_key is
  'The arguments that its tool has limits by, as JSON. Empty when there are none.';
comment on column taskledger.tasks.has_children is
  'It has started child tasks, or kept those of a task that it resumes.';
comment on column taskledger.tasks.origin_id is
  'On a resumed task, the first task of its line, whose idempotency keys it keeps.';
comment on column taskledger.tasks.parent_id is
  'The task whose ctx.call, ctx.map or ctx.start made it.';
comment on column taskledger.tasks.parent_step is
  'The name of the ctx.call or ctx.map that waits for it. Null after ctx.start.';
comment on column taskledger.tasks.parent_index is
  'Its place in that ctx.map, from 0.';
comment on column taskledger.tasks.root_id is
  'The topmost task that waits for it, whose client gets its questions.';
comment on column taskledger.tasks.depth is
  'How many ancestors it has. Null when it has none.';
comment on column taskledger.tasks.hook_for is 'For a hook''s task, the task whose event it is for.';
comment on column taskledger.tasks.alert_for is
  'The failed task for which onFailure started this one, or an ancestor of it.';
comment on column taskledger.tasks.schedule is
  'The schedule that started it.';
comment on column taskledger.tasks.scheduled_at is
  'The time that its schedule started it for.';
comment on column taskledger.tasks.traceparent is
  'The W3C trace context that its attempts continue.';
comment on column taskledger.tasks.asked_at is
  'Set while its status message shows open questions or a divergence, its own or its children''s: when the first began.';
comment on column taskledger.tasks.from_step is
  'The step or wait from which this resume was told to start again.';
comment on column taskledger.tasks.lease_copied is
  'It has run a repeatable read or serializable transaction, so lease_copies may have its lease.';
comment on column taskledger.tasks.has_undo is
  'It has begun a step that has an undo, so a bad end starts a task that undoes it.';
comment on column taskledger.tasks.undo_of is
  'The task whose steps this one undoes.';
comment on column taskledger.tasks.undo_waits is
  'It works for a ctx.call that has an undo, which must not start while its code runs.';
comment on column taskledger.tasks.sent_key is
  'For a unique tool, a hash of the arguments that it goes by, as they were sent. An equal start joins this task.';
comment on column taskledger.tasks.unique_key is
  'The same after the schema''s defaults and without what it strips, if the start came through a process that has the tool.';
comment on column taskledger.tasks.has_messages is 'A message has been sent to it.';
comment on column taskledger.tasks.undo_closed is
  'On an undo that has failed: it has been retried, or an operator has given it up.';
comment on column taskledger.tasks.deadline_credit is
  'Seconds still to be added to deadline_at, less the total time that its tool has ever been paused. Null if the deadline was set by its tool or by hand.';
comment on column taskledger.tasks.clock_stopped_at is
  'While it is parked: since when that time is left out of its deadline.';
comment on column taskledger.tasks.tree_id is
  'Its topmost ancestor, whether or not that waits for it.';
comment on column taskledger.tasks.reported_steps is
  'The steps that a run was last seen in. The view running_steps has those that it is still in.';
comment on column taskledger.tasks.held_for is
  'The row of rate_buckets that it waits for. Claims do not look at the task meanwhile.';
comment on column taskledger.tasks.edits is
  'How often an edit or an erasure has changed what its handler would see in a replay.';

-- sql/tables/tools.sql
comment on table taskledger.tools is
  'Each task tool''s policy, as the process that started last defined it. Null means the default.';
comment on column taskledger.tools.name is 'The name of the tool.';
comment on column taskledger.tools.max_attempts is
  'How many attempts a task gets. The default is 3.';
comment on column taskledger.tools.backoff_ms is
  'The pause after a first failure, which then doubles. The default is a second.';
comment on column taskledger.tools.deadline_ms is
  'How long a task may stay unfinished. The default is 7 days.';
comment on column taskledger.tools.ttl_ms is
  'How long a finished task can be read. The default is a day.';
comment on column taskledger.tools.poll_interval_ms is
  'How often clients are asked to poll. The default is a second.';
comment on column taskledger.tools.priority is
  'The priority of a task that is given none. The default is 0.';
comment on column taskledger.tools.concurrency is
  'The most attempts that may run at once, across all workers.';
comment on column taskledger.tools.runs_on_worker is 'False for a tool that runs its own work.';
comment on column taskledger.tools.required_scopes is
  'The scopes that a task needs to start it as a child.';
comment on column taskledger.tools.message_schema is
  'The JSON Schema that messages to its tasks must fit.';
comment on column taskledger.tools.limits is
  'Its limits of concurrency and rate, as its definition gives them.';
comment on column taskledger.tools.on_failure is
  'The tool that is started when one of its tasks fails.';
comment on column taskledger.tools.paused is
  'None of its tasks starts until taskledger.unpause().';
comment on column taskledger.tools.unique_path is
  'For a unique tool, what makes two starts equal: "arguments", or a path such as "arguments.orderId".';
comment on column taskledger.tools.unique_defaults is
  'The defaults of its input that the value at unique_path depends on.';
comment on column taskledger.tools.keys_given is
  'The tasks that were unfinished when unique_path last changed have been given their keys.';
comment on column taskledger.tools.paused_at is 'When its present pause began.';
comment on column taskledger.tools.paused_seconds is 'How long its earlier pauses have lasted, in all.';
comment on column taskledger.tools.server is 'The other MCP server that it belongs to, if any.';
comment on column taskledger.tools.server_tool is 'Its name on that server, without the prefix.';
comment on column taskledger.tools.description is 'What an agent is told of it, as a JSON string.';
comment on column taskledger.tools.input_schema is 'The JSON Schema of its arguments.';
comment on column taskledger.tools.unlisted is 'Only handlers can call it, and only by its name.';

-- sql/tables/trees.sql
comment on table taskledger.trees is 'The size of each tree of tasks, which has a limit.';
comment on column taskledger.trees.task_id is 'The task at its top.';
comment on column taskledger.trees.size is 'How many tasks it has had, that one included.';

-- sql/tables/withdrawn_questions.sql
comment on table taskledger.withdrawn_questions is
  'Questions that a handler stopped asking, as after a race. They are no longer in task_steps.';
comment on column taskledger.withdrawn_questions.task_id is 'The task that asked.';
comment on column taskledger.withdrawn_questions.name is 'The question''s name.';
comment on column taskledger.withdrawn_questions.first_name is
  'Its name before any answer to it was refused.';
comment on column taskledger.withdrawn_questions.root_id is
  'For a child''s question, the task whose client was asked.';
comment on column taskledger.withdrawn_questions.approvers is 'The scope of its approvers, if it had any.';
comment on column taskledger.withdrawn_questions.at is 'When it was withdrawn.';

-- sql/tables/workers.sql
comment on table taskledger.workers is
  'The workers that are running, or stopped without notice in the last hour.';
comment on column taskledger.workers.id is 'Its host, its process id and a random part.';
comment on column taskledger.workers.tools is 'The tools that it runs.';
comment on column taskledger.workers.concurrency is 'How many attempts it runs at once.';
comment on column taskledger.workers.started_at is 'When it started.';
comment on column taskledger.workers.alive_until is 'It counts as live until then.';
comment on column taskledger.workers.lease_ms is
  'How long its leases last, and how far each sign of life moves alive_until.';
comment on column taskledger.workers.steady_from is
  'When it started, or a little after its latest outage. Leases are recovered only while some worker is steady.';
comment on column taskledger.workers.claim_error is 'Why its claims keep failing, if they do.';

-- sql/functions/adapters/remove_adapter_rows.sql
-- The time of expiry is spelled as in the index tasks_adapter_expiry.
create or replace function taskledger._remove_adapter_rows(batch_size integer) returns integer
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  removed integer;
begin
  perform taskledger._act_as('sweeper');
  delete from taskledger.tasks
  where id = any (array(
    select t.id from taskledger.tasks t
    where taskledger._is_adapter_row(t) and t.ttl_ms is not null
      and timezone('UTC', t.created_at) + t.ttl_ms * interval '1 ms' <= timezone('UTC', now())
    limit batch_size
    for update skip locked));
  get diagnostics removed = row_count;
  return removed;
end $$;

comment on function taskledger._remove_adapter_rows is
  'Internal: removes the rows of drizzleTaskAdapter that are past their TTL.';

-- sql/functions/audit/append_seal.sql
create or replace function taskledger._append_seal(seal taskledger.seals) returns boolean
language plpgsql set enable_seqscan = off set jit = off as $$
begin
  if not pg_try_advisory_xact_lock_shared(taskledger._history_lock()) then
    return false;
  end if;
  -- The seal could hold salts for what was pruned or erased after the sealer read it.
  if exists (
    select from taskledger.task_events
    where id > seal.issued and event in ('pruned', 'erased')
  ) then
    return false;
  end if;
  -- The seal must be durable. If a crash lost it, its checkpoint would look like tampering.
  if current_setting('synchronous_commit') = 'off' then
    perform set_config('synchronous_commit', 'on', true);
  end if;
  insert into taskledger.seals select (seal).* on conflict do nothing;
  return found;
end $$;

comment on function taskledger._append_seal is
  'Internal: adds a seal, unless another sealer, a prune or an erasure came first.';

create or replace trigger no_delete before delete or truncate on taskledger.seals
execute function taskledger._refuse('seals are append-only');

-- sql/functions/audit/destroy_salts.sql
create or replace function taskledger._destroy_salts(keys bigint[]) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  found_in record;
  stored bytea;
begin
  -- Nearby keys share one search for their seals, since a search for each key would dominate a
  -- prune.
  for found_in in
    select s.position, array_agg(key) as keys
    from (
      select int8range(min(abs(key)), max(abs(key)), '[]') as ids, array_agg(key) as keys
      from unnest(_destroy_salts.keys) as key group by abs(key) / 1000
    ) as near
    cross join lateral (
      select position, first_event, last_event from taskledger.seals
      where int8range(first_event, last_event, '[]') && near.ids and first_event is not null
      offset 0
    ) as s
    join unnest(near.keys) as key on abs(key) between s.first_event and s.last_event
    group by s.position
  loop
    -- The concatenation reads the stored value once. Each substr would otherwise fetch it again.
    select s.salts || '' into stored from taskledger.seals s where s.position = found_in.position;
    update taskledger.seals s
    set salts = (
      select string_agg(
        case when key in (select unnest(found_in.keys)) then decode(repeat('00', 16), 'hex')
          else substr(stored, n::integer * 16 - 15, 16) end, '' order by n)
      from unnest(s.salt_keys) with ordinality as salt (key, n))
    where s.position = found_in.position;
  end loop;
end $$;

comment on function taskledger._destroy_salts is
  'Internal: overwrites salts, after which no guess can be tested against their hashes.';

revoke execute on function taskledger._destroy_salts from public;

-- sql/functions/audit/erase_copies.sql
-- `holders` are the tasks that stay, and may have copies. Returns how many events it erased.
create or replace function taskledger._erase_copies(ids uuid[], holders uuid[], phrases text[])
returns integer
language plpgsql set jit = off as $$
declare
  gone constant text := 'It was erased';
  rewritten uuid[];
  finals bigint[];
  erased integer;
begin
  -- A worker locks a task before its steps, so this does too.
  perform from taskledger.tasks where id = any (holders) order by id for no key update;
  perform taskledger._count_edit(holders);

  -- A replay sees the child as failed, and a resume does not run it again.
  with outcome as (
    update taskledger.child_outcomes
    set result = null, failure = gone, latest_id = coalesce(latest_id, child_id), had_journal = true
    where task_id = any (holders) and child_id = any (ids)
    returning task_id, name
  )
  update taskledger.task_steps s set value = null
  where (s.task_id, s.name) in (select * from outcome) and s.kind = 'children'
    and json_typeof(s.value) = 'object';

  -- An error goes up through each ancestor that does not catch it.
  update taskledger.child_outcomes set failure = gone
  where task_id = any (holders) and child_id = any (holders) and taskledger._quotes(failure, phrases);

  update taskledger.task_steps
  set message = gone,
    value = '{"error":{"classes":["Error"],"name":"Error","message":"It was erased","properties":{}}}'
  where task_id = any (holders) and kind = 'failure'
    and taskledger._quotes(concat_ws(' ', message, value), phrases);

  update taskledger.task_logs set message = gone, fields = null, stack = null
  where task_id = any (holders) and taskledger._quotes(concat_ws(' ', message, fields, stack), phrases);

  rewritten := array(
    select id from taskledger.tasks
    where id = any (holders) and taskledger._quotes(taskledger.readable(error) ->> 'message', phrases));
  perform set_config('taskledger.erasing', 'on', true);
  update taskledger.tasks
  set status_message = case when taskledger._quotes(status_message, phrases) then gone else status_message end,
    last_error = case when taskledger._quotes(last_error, phrases) then gone else last_error end,
    error = case when id = any (rewritten) then '{"code":-32603,"message":"It was erased"}' else error end
  where id = any (holders)
    and (id = any (rewritten) or taskledger._quotes(concat_ws(' ', status_message, last_error), phrases));
  perform set_config('taskledger.erasing', '', true);
  -- The erased status message may have held other children's questions. A worker shows them again.
  insert into taskledger.follow_ups (task_id)
  select id from taskledger.tasks where id = any (holders) and asked_at is not null;

  finals := array(
    select id from taskledger.task_events where task_id = any (rewritten) and event = 'failed');
  erased := taskledger._erase_events(finals || array(
    select id from taskledger.task_events
    -- The message of a first event holds only the links that an erasure follows.
    where task_id = any (holders) and event <> 'created'
      and taskledger._quotes(concat_ws(' ', message, detail), phrases)));
  -- The old error could be guessed against the hash of the payload.
  perform taskledger._destroy_salts(array(select -id from unnest(finals) as id));
  return erased;
end $$;

comment on function taskledger._erase_copies is
  'Internal: erases the results, errors and questions of these tasks from the tasks that stay.';

revoke execute on function taskledger._erase_copies from public;

-- sql/functions/audit/erase_tasks.sql
create or replace function taskledger._erase_tasks(ids uuid[], out tasks integer, out events integer)
language plpgsql set enable_seqscan = off set jit = off as $$
begin
  perform taskledger._erase_keys(ids), taskledger._erase_selected(ids);
  delete from taskledger.tasks where id = any (ids);
  get diagnostics tasks = row_count;
  -- follow_ups holds the names of steps, and no foreign key removes its rows.
  delete from taskledger.follow_ups where task_id = any (ids);
  events := taskledger._erase_events(
    array(select id from taskledger.task_events where task_id = any (ids)));
end $$;

comment on function taskledger._erase_tasks is
  'Internal: removes tasks and erases their events, and returns how many of each.';

revoke execute on function taskledger._erase_tasks from public;

-- sql/functions/audit/history/prune.sql
-- Of the events up to `through`, all that are old enough are removed, and no others. `audit verify`
-- checks each "pruned" event against this rule, so a forged one cannot hide selective deletions.
create or replace function taskledger.prune(before timestamptz, batch_size integer default 10000)
returns integer
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  removed bigint[];
begin
  if before > clock_timestamp() then
    raise exception 'Cannot prune before %, which is in the future. Give a time in the past.', before
      using errcode = 'TL400';
  end if;
  perform pg_advisory_xact_lock(taskledger._history_lock());
  removed := array(
    select e.id from taskledger.task_events e
    where e.at < before
      and e.event not in ('pruned', 'erased')
      and not exists (
        select from taskledger.tasks t where t.id = e.task_id and t.finished_at is null)
    order by e.id
    limit batch_size);
  if cardinality(removed) = 0 then
    return 0;
  end if;

  perform set_config('taskledger.pruning', 'on', true);
  delete from taskledger.task_events where id = any (removed);
  perform set_config('taskledger.pruning', '', true);
  perform taskledger._destroy_salts(removed || array(select -id from unnest(removed) as id));
  insert into taskledger.ledger as l (pruned_through) values (removed[cardinality(removed)])
  on conflict (id) do update set pruned_through = greatest(l.pruned_through, excluded.pruned_through);

  insert into taskledger.task_events (event, actor, message, detail)
  values ('pruned', taskledger._actor(), format('%s events from before %s', cardinality(removed), before),
    json_build_object(
      'before', before, 'removed', cardinality(removed), 'through', removed[cardinality(removed)]));
  return cardinality(removed);
end $$;

comment on function taskledger.prune is
  'Removes one batch of events from before a time in the past, except those of unfinished tasks, and records that. Returns how many.';

revoke execute on function taskledger.prune from public;

-- sql/functions/audit/history/record_changes.sql
-- The plan is made once, perhaps for one row, and a nested loop would be quadratic in a batch.
create or replace function taskledger._record_changes() returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_nestloop = off set jit = off as $$
declare
  actor text := taskledger._actor();
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor, message)
  select id, event, status, attempt, tool, owner, actor,
    case
      when event in ('retrying', 'lease_lapsed') then last_error
      when event not in ('started', 'resumed', 'woken', 'proceeded', 'released', 'expired')
        then status_message
    end
  from (
    select n.id, n.status, n.attempt, n.tool, n.owner, n.status_message, n.last_error,
      case
        when n.finished_at is not null and o.finished_at is null then n.status
        when n.waiting_for = 'diverged' and o.waiting_for is distinct from 'diverged' then 'diverged'
        when n.worker is not null and o.worker is null then
          case when n.attempt = o.attempt then 'resumed' else 'started' end
        when n.worker is null and o.worker is not null then
          case
            when n.lapses > o.lapses then 'lease_lapsed'
            when n.failures > o.failures then 'retrying'
            when n.waiting_for is not null then 'waiting'
            else 'released'
          end
        when n.queued_at is not null and o.queued_at is null then
          case o.waiting_for when 'diverged' then 'proceeded' else 'woken' end
        when n.waiting_for = 'earlier' and o.waiting_for is null then 'waiting'
        when n.status <> o.status then 'status_changed'
        when n.expired and not o.expired then 'expired'
        -- Lease renewals and progress ticks are not events.
        when (n.status_message is distinct from o.status_message
            and (n.progress_at is not distinct from o.progress_at or o.finished_at is not null))
          or (n.attempt, n.failures, n.lapses, n.suspect, n.expired, n.queued_at, n.wake_at,
              n.expires_at, n.worker, n.lease_token, n.waiting_for, n.last_error)
            is distinct from
             (o.attempt, o.failures, o.lapses, o.suspect, o.expired, o.queued_at, o.wake_at,
              o.expires_at, o.worker, o.lease_token, o.waiting_for, o.last_error)
          then 'updated'
      end as event
    from new_rows n join old_rows o using (id)
    offset 0 -- keeps the planner from working the CASE out again for each use
  ) as change
  where event is not null;
  return null;
end $$;

comment on function taskledger._record_changes is
  'Internal: writes the events of changes in state.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_changes from public;

create or replace trigger record_changes after update on taskledger.tasks
referencing old table as old_rows new table as new_rows
execute function taskledger._record_changes();

-- sql/functions/audit/history/record_creation.sql
create or replace function taskledger._record_creation() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor, message, source_ids)
  select id, 'created', status, attempt, tool, owner,
    coalesce(created_by, taskledger._actor()),
    nullif(concat_ws(', ',
      'Child of ' || parent_id,
      'Undo of ' || undo_of,
      'For an event of ' || hook_for,
      case when origin_id is null then 'Retry of ' else 'Resume of ' end || retry_of,
      case when parent_id is null then 'For the failure of ' || alert_for end), ''),
    nullif(array_remove(
      array[parent_id, undo_of, retry_of, hook_for, case when parent_id is null then alert_for end],
      null), '{}')
  from new_rows;
  return null;
end $$;

comment on function taskledger._record_creation is
  'Internal: writes the events of new tasks.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_creation from public;

create or replace trigger record_creation after insert on taskledger.tasks
referencing new table as new_rows
execute function taskledger._record_creation();

-- sql/functions/audit/history/record_edit.sql
-- No worker writes these columns, so comparing them costs the hot statements nothing.
create or replace function taskledger._record_edit() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  changes jsonb := '{}';
begin
  -- Arguments stay out of the history, which outlives them; to_jsonb may also reject a payload.
  if new.arguments::text <> old.arguments::text then
    changes := '{"arguments": "changed"}';
  end if;
  select null, null, null, null, null
  into old.arguments, old.result, old.error, old.sent_key, old.unique_key;
  select null, null, null, null, null
  into new.arguments, new.result, new.error, new.sent_key, new.unique_key;
  select changes || coalesce(
    jsonb_object_agg(key, jsonb_build_object('from', was.value, 'to', became.value)), '{}')
  into changes
  from jsonb_each(to_jsonb(old)) as was join jsonb_each(to_jsonb(new)) as became using (key)
  where was.value <> became.value and key <> 'held_for';

  if changes <> '{}' then
    insert into taskledger.task_events
      (task_id, event, status, attempt, tool, owner, actor, message, detail)
    values (new.id, 'edited', new.status, new.attempt, new.tool, new.owner, taskledger._actor(),
      (select string_agg(key, ', ') from jsonb_object_keys(changes) as key), changes::json);
  end if;
  if changes ?| '{arguments, owner, scopes}' then
    perform taskledger._count_edit(array[new.id]);
  end if;
  return null;
end $$;

comment on function taskledger._record_edit is
  'Internal: writes the event of a change made by hand.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_edit from public;

create or replace trigger record_edit
after update of owner, scopes, tool, arguments, priority, ttl_ms, poll_interval_ms, deadline_at,
  idempotency_key, retry_of, created_at, created_by, origin_id, parent_id, parent_step, parent_index,
  root_id, depth, alert_for, hook_for, undo_of, undo_closed, schedule, scheduled_at
on taskledger.tasks
for each row execute function taskledger._record_edit();

-- sql/functions/audit/history/record_message.sql
create or replace function taskledger._record_message() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor)
  select id, case tg_op when 'INSERT' then 'message_sent' else 'message_unreceived' end,
    status, attempt, tool, owner, taskledger._actor()
  from taskledger.tasks
  -- A message that is older than its task was copied by a resume, and was not sent again.
  where id = new.task_id and (created_at <= new.sent_at or tg_op = 'UPDATE');
  return null;
end $$;

comment on function taskledger._record_message is
  'Internal: writes the event of a message that is sent, or is never received.';

create or replace trigger record_message after insert on taskledger.task_messages
for each row execute function taskledger._record_message();

create or replace trigger record_unreceived after update on taskledger.task_messages
for each row when (new.unreceived and not old.unreceived)
execute function taskledger._record_message();

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_message from public;

-- sql/functions/audit/history/record_new_steps.sql
create or replace function taskledger._record_new_steps() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp set jit = off as $$
declare
  actor text := taskledger._actor();
begin
  insert into taskledger.task_events
    (task_id, event, status, attempt, tool, owner, actor, message, detail)
  select s.task_id, e.event, t.status, t.attempt, t.tool, t.owner, actor, s.name,
    taskledger._step_detail(e.event, s.request, s.value, s.message, s.approvers)
  from new_rows s
  cross join lateral (
    select status, attempt, tool, owner, created_at, origin_id from taskledger.tasks
    where id = s.task_id offset 0
  ) as t
  cross join lateral (
    select case when s.kind in ('late', 'repeat', 'final', 'tail') then null
      when t.origin_id is not null and s.created_at < t.created_at then 'step_kept'
      else taskledger._step_event(s.kind, s.state) end
  ) as e (event)
  where e.event is not null;
  return null;
end $$;

comment on function taskledger._record_new_steps is
  'Internal: writes the events of new steps, signals and questions.';

create or replace trigger record_new_steps after insert on taskledger.task_steps
referencing new table as new_rows
execute function taskledger._record_new_steps();

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_new_steps from public;

-- sql/functions/audit/history/record_retention.sql
create or replace function taskledger._record_retention() returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set intervalstyle = postgres as $$
begin
  if new.retention is distinct from old.retention then
    insert into taskledger.task_events (event, actor, message, detail)
    values ('retention_changed', taskledger._actor(),
      format('From %s to %s', coalesce(old.retention::text, 'unset'), coalesce(new.retention::text, 'unset')),
      json_build_object('from', old.retention, 'to', new.retention));
  end if;
  return null;
end $$;

comment on function taskledger._record_retention is
  'Internal: writes the event of a change to the retention period.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_retention from public;

create or replace trigger record_retention
after insert or update of retention or delete on taskledger.ledger
for each row execute function taskledger._record_retention();

-- sql/functions/audit/history/record_step.sql
create or replace function taskledger._record_step() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  event text := case
    when tg_op = 'DELETE' then
      case old.state when 'waiting' then 'withdrawn' else 'step_removed' end
    when (new.task_id, new.kind, new.name) <> (old.task_id, old.kind, old.name) then 'step_edited'
    when new.kind = 'unheard' then
      case when new.state <> old.state then taskledger._step_event(new.kind, new.state) end
    when new.kind = 'failure' and (
      (new.seq, new.tries) is distinct from (old.seq, old.tries)
      or (new.state = 'waiting' and old.state <> 'waiting')) then 'step_failed'
    when new.kind <> 'failure' and old.state = 'waiting' and new.state <> 'waiting'
      then taskledger._step_event(new.kind, new.state)
    when new.kind = 'began' and old.value is null and new.value is not null then 'step_ended_late'
    when old.approvers is null and new.approvers is not null then 'asked'
    -- A worker also sets `seq` for the first time, the counts and the marks on a failure. Those are not edits.
    when (new.value::text, new.request::text, new.message, new.settled_by, new.approvers)
        is distinct from
        (old.value::text, old.request::text, old.message, old.settled_by, old.approvers)
      or new.seq is distinct from coalesce(old.seq, new.seq)
      or (new.kind <> 'failure' and (new.state, new.wake_at) is distinct from (old.state, old.wake_at))
      then 'step_edited'
  end;
begin
  -- When a step is deleted with its task, no task is found here, and only "removed" is recorded.
  insert into taskledger.task_events
    (task_id, event, status, attempt, tool, owner, actor, message, detail)
  select id, event, status, attempt, tool, owner, taskledger._actor(), old.name,
    taskledger._step_detail(event, new.request, new.value, new.message, new.approvers)
  from taskledger.tasks
  where id = old.task_id and event is not null;
  if found and event in ('step_edited', 'step_removed') then
    perform taskledger._count_edit(array[old.task_id]);
  end if;
  return null;
end $$;

comment on function taskledger._record_step is
  'Internal: writes the event of a step that settles, changes or is removed.';

create or replace trigger record_step after update or delete on taskledger.task_steps
for each row execute function taskledger._record_step();

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_step from public;

-- sql/functions/audit/history/step_detail.sql
-- The scope is put in as text, since jsonb would reorder the form's fields and may reject them.
create or replace function taskledger._step_detail(
  event text, request json, value json, message text, approvers text
) returns json
language sql stable
return case event
  when 'asked' then case when approvers is null then request
    else ('{"approvers":' || to_json(approvers)
      || coalesce(',' || substring(request::text from '^\s*\{\s*(".*)$'), '}'))::json end
  when 'answered' then value
  when 'step_failed' then json_build_object('error', message)
end;

comment on function taskledger._step_detail(text, json, json, text, text) is
  'Internal: what the history keeps of a question, an answer or a failure.';

-- sql/functions/audit/history/step_event.sql
create or replace function taskledger._step_event(kind text, state text) returns text
language sql immutable
return case
  when kind = 'step' then 'step_saved'
  when kind = 'began' then 'step_began'
  when kind = 'unheard' then case state when 'timed_out' then 'message_unreceived' end
  when kind = 'patch' then 'patched'
  when kind = 'failure' then 'step_failed'
  when state = 'timed_out' then 'timed_out'
  when kind = 'question' then case state when 'waiting' then 'asked' else 'answered' end
  when kind = 'signal' and state = 'done' then 'signalled'
  when kind = 'message' and state = 'done' then 'received'
end;

comment on function taskledger._step_event is
  'Internal: the event that a step''s row stands for, in the state that it has.';

-- sql/functions/audit/last_event_id.sql
-- A seal also closes ids that were rolled back, so it may reach past the newest event. The bound
-- keeps a forged row from using up the ids that a seal can hold.
create or replace function taskledger._last_event_id() returns table (id bigint)
language sql stable as $$
  select greatest(0,
    (select e.id from taskledger.task_events e where e.id < 4503599627370496 order by e.id desc limit 1),
    (select s.issued from taskledger.seals s where s.issued < 4503599627370496 order by s.position desc limit 1))
$$;

comment on function taskledger._last_event_id is
  'Internal: the highest event id that the tables show to be used, whatever the sequence says.';

-- sql/functions/audit/phrases_of.sql
-- Only the start of each text, since a copy may have been cut short. The history has them too, for
-- a task that retention has removed.
create or replace function taskledger._phrases_of(ids uuid[]) returns text[]
language sql stable set jit = off as $$
  with said (text) as (
    select failure from taskledger.child_outcomes where child_id = any (ids)
    union
    select status_message from taskledger.tasks where id = any (ids) and (status = 'failed' or is_error)
    union
    select message from taskledger.task_steps where task_id = any (ids) and kind = 'question'
    union
    select case event
      when 'asked' then taskledger.readable(detail) ->> 'message'
      when 'diverged' then format('Its child task %s has diverged', task_id)
      else message end
    from taskledger.task_events where task_id = any (ids) and event in ('asked', 'diverged', 'failed')
  )
  select array(
    select distinct phrase
    from said, left(rtrim(text, '…'), 100) as start,
      -- As it is, and as it stands inside a JSON string.
      unnest(array[start, substr(left(to_json(start)::text, -1), 2)]) as phrase
    -- These are taskledger's own words, and the same for every task.
    where text not in ('', '…', 'It was erased', 'It gave no reason', 'The task was cancelled',
      'Its parent no longer waits for it'))
$$;

comment on function taskledger._phrases_of is
  'Internal: the errors and questions of these tasks, by which copies in other tasks are found.';

-- sql/functions/audit/quotes.sql
create or replace function taskledger._quotes(body text, phrases text[]) returns boolean
language sql immutable as $$
  select exists (select from unnest(phrases) as phrase where strpos(body, phrase) > 0)
$$;

comment on function taskledger._quotes is
  'Internal: whether a text contains any of these phrases.';

-- sql/functions/audit/restore_sequences.sql
-- Logical replication copies rows, and leaves the sequences at their start. An id that was drawn
-- then would collide, put a message out of order, or look slipped into a sealed part of the history.
create or replace function taskledger._restore_sequences() returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
  used bigint;
  serial record;
begin
  -- Under serializable, reading the last event would conflict with every transaction that writes
  -- one.
  if current_setting('transaction_isolation') = 'serializable'
    and (select is_called from taskledger.task_events_id_seq)
  then
    return null;
  end if;
  used := (select id from taskledger._last_event_id());
  if used <= (select last_value - (not is_called)::integer from taskledger.task_events_id_seq) then
    return null;
  end if;

  -- Two sessions at once could each set a sequence back behind what the other has drawn.
  perform pg_advisory_xact_lock(hashtextextended('taskledger sequences', 0));
  -- The sequence of task_events is set last, since other sessions go ahead as soon as it is right.
  for serial in
    select attrelid::regclass as relation, attname,
      pg_get_serial_sequence(attrelid::regclass::text, attname) as sequence
    from pg_attribute join pg_class c on c.oid = attrelid
    where relnamespace = 'taskledger'::regnamespace and attidentity <> '' and relname <> 'task_events'
  loop
    execute format(
      'select setval(%1$L, used) from %1$s, (select max(%2$I) as used from %3$s) as rows
      where used > last_value - (not is_called)::integer',
      serial.sequence, serial.attname, serial.relation);
  end loop;
  perform setval('taskledger.task_events_id_seq', used) from taskledger.task_events_id_seq
  where used > last_value - (not is_called)::integer;
  return null;
end $$;

comment on function taskledger._restore_sequences is
  'Internal: moves sequences that were reset past the ids that are in use.';

revoke execute on function taskledger._restore_sequences from public;

-- The other tables with a sequence are written only after an event is.
create or replace trigger restore_sequences before insert on taskledger.task_events
execute function taskledger._restore_sequences();

create or replace trigger restore_sequences before insert on taskledger.task_messages
execute function taskledger._restore_sequences();

create or replace trigger restore_sequences before insert on taskledger.task_joins
execute function taskledger._restore_sequences();

create or replace trigger restore_sequences before insert on taskledger.key_checks
execute function taskledger._restore_sequences();

create or replace trigger restore_sequences before insert on taskledger.file_removals
execute function taskledger._restore_sequences();

-- sql/functions/audit/seal_horizon.sql
-- The order matters: an event with an id above `issued` is dated `at` or later, and one with a
-- lower id is committed, rolled back, or held by one of `writers`.
create or replace function taskledger._seal_horizon()
returns table (at timestamptz, issued bigint, writers json)
language plpgsql as $$
begin
  if not pg_try_advisory_xact_lock_shared(taskledger._history_lock()) then
    return;
  end if;
  at := clock_timestamp();
  -- The sequence may have been reset. The next writer then moves it past the ids in use.
  select greatest(last_value - (not is_called)::integer, used.id) into issued
  from taskledger.task_events_id_seq, taskledger._last_event_id() as used;
  writers := to_json(array(select taskledger._event_writers()));
  return next;
end $$;

comment on function taskledger._seal_horizon is
  'Internal: how far the history reaches now. Returns no row during a prune or an erasure.';

-- sql/functions/children/abandoned.sql
-- A large tree is cancelled in batches. Meanwhile, this keeps the rest of it from starting.
create or replace function taskledger._is_abandoned(parent_id uuid, parent_step text) returns boolean
language plpgsql stable
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off as $$
declare
  waits boolean;
begin
  while parent_step is not null loop
    select t.parent_id, t.parent_step, t.finished_at is null and (
      select s.state = 'waiting' from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (t.id, 'children', _is_abandoned.parent_step))
    into parent_id, parent_step, waits
    from taskledger.tasks t where t.id = _is_abandoned.parent_id;
    if waits is not true then
      return true;
    end if;
  end loop;
  return false;
end $$;

comment on function taskledger._is_abandoned is
  'Internal: whether a child''s parent, or one further up, no longer waits for it.';

create or replace function taskledger._cancel_abandoned(ids uuid[]) returns void
language sql as $$
  update taskledger.tasks set status = 'cancelled', status_message = 'Its parent no longer waits for it'
  where id = any (ids) and finished_at is null
$$;

comment on function taskledger._cancel_abandoned is
  'Internal: cancels children that nobody waits for. The caller holds their rows.';

-- A transaction cancels a bounded number of children, so that a cancel returns soon for any size of
-- tree. A statement costs about as much as ten rows.
create or replace function taskledger._cancels_left(spend integer default null) returns integer
language plpgsql as $$
declare
  spent integer := coalesce(nullif(current_setting('taskledger.cancels', true), '')::integer, 0);
begin
  if spend is not null then
    spent := set_config('taskledger.cancels', (spent + 10 + spend)::text, true);
  end if;
  return greatest(1000 - spent, 0);
end $$;

comment on function taskledger._cancels_left is
  'Internal: how many more children this transaction may cancel, after those that it spends.';

-- sql/functions/children/adopt.sql
-- The caller holds the children's rows.
create or replace function taskledger._adopt(
  parent taskledger.tasks, name text, indexes integer[], children uuid[]
) returns void
language plpgsql set jit = off set enable_seqscan = off as $$
declare
  root uuid := coalesce(parent.root_id, parent.id);
  family uuid[] := array(
    with recursive awaited (id) as (
      select unnest(children)
      union all
      select c.id from awaited cross join lateral (
        select t.id from taskledger.tasks t
        where t.parent_id = awaited.id and t.parent_step is not null and t.finished_at is null offset 0
      ) as c
    )
    select id from awaited);
begin
  update taskledger.tasks t
  set parent_id = parent.id, parent_step = name, parent_index = c.index, root_id = root,
    depth = coalesce(parent.depth, 0) + 1
  from unnest(children, indexes) as c (id, index) where t.id = c.id;
  update taskledger.tasks t set root_id = root
  where t.id = any (family) and t.root_id is distinct from root;
  update taskledger.task_steps s set root_id = root
  where s.task_id = any (family) and s.kind = 'question' and s.state = 'waiting';

  -- The new ancestors of a diverged task get back only the time that it stays diverged from now on.
  update taskledger.divergences d
  set root_id = root, (held_ids, deadlines) = (
    select d.held_ids || array_agg(w.id), d.deadlines || array_agg(w.deadline_at - (now() - d.since))
    from taskledger._awaiting(parent.id) w)
  where d.task_id = any (family);
  insert into taskledger.follow_ups (task_id) values (root);
end $$;

comment on function taskledger._adopt(taskledger.tasks, text, integer[], uuid[]) is
  'Internal: makes unfinished tasks the children that a call or map waits for.';

-- sql/functions/children/after_removal.sql
create or replace function taskledger._after_removal() returns trigger
language plpgsql as $$
declare
  needed uuid;
begin
  select o.id into needed from old_rows o
  where (o.has_undo or o.undo_of is not null) and (o.finished_at is null or exists (
    select from taskledger.tasks u where u.undo_of = o.id and u.finished_at is null))
  limit 1;
  if found then
    raise exception 'Task % cannot be removed, since its steps would never be undone. Wait until it and its undo have ended.',
      needed using errcode = 'TL409';
  end if;

  delete from taskledger.child_outcomes
  where task_id = any (array(select id from old_rows where has_children));

  insert into taskledger.child_outcomes
    (task_id, child_id, index, name, status, failure, call_hash, latest_id, origin_id, had_journal)
  select o.parent_id, o.id, o.parent_index, o.parent_step, 'cancelled', 'It was deleted',
    taskledger._call_hash(o.tool, o.arguments, o.parent_id), o.id,
    coalesce(o.origin_id, o.id),
    o.runs > 0 or o.origin_id is not null
  from old_rows o
  where o.root_id is not null and o.finished_at is null
    and (select true from taskledger.tasks p where p.id = o.parent_id)
  on conflict do nothing;

  insert into taskledger.follow_ups (task_id, name, finished, freed, failed_index)
  select parent_id, parent_step, 1, (waiting_for is distinct from 'turn')::integer, parent_index
  from old_rows where root_id is not null and finished_at is null
  union all
  select unnest(array_remove(array[root_id, case when has_children then id end], null)), null, 0, 0, null
  from old_rows where finished_at is null;
  return null;
end $$;

comment on function taskledger._after_removal is
  'Internal: keeps a family and an undo whole when a task is deleted.';

create or replace trigger then_after_removal after delete on taskledger.tasks
referencing old table as old_rows
execute function taskledger._after_removal();

-- sql/functions/children/awaiting.sql
create or replace function taskledger._awaiting(id uuid)
returns table (id uuid, parent_id uuid, parent_step text, deadline_at timestamptz)
language sql stable as $$
  with recursive line as (
    select t.id, t.parent_id, t.parent_step, t.deadline_at from taskledger.tasks t
    where t.id = _awaiting.id
    union all
    select p.* from line cross join lateral (
      select t.id, t.parent_id, t.parent_step, t.deadline_at from taskledger.tasks t
      where t.id = line.parent_id and line.parent_step is not null offset 0
    ) as p
  )
  select * from line
$$;

comment on function taskledger._awaiting is
  'Internal: a task, and the ancestors that wait or waited for it.';

-- sql/functions/children/call_hash.sql
-- As jsonb, so that the order of the arguments' keys does not matter, and without the parent's id,
-- which a resume changes.
create or replace function taskledger._call_hash(tool text, arguments json, parent uuid)
returns text
language sql stable
return encode(substr(sha256(convert_to(
  tool || ' ' || replace(taskledger.readable(arguments)::text, parent::text, ''), 'UTF8')), 1, 15),
  'base64');

comment on function taskledger._call_hash is
  'Internal: what a child is known by, wherever its item stands in a map.';

-- sql/functions/children/cancel_children.sql
-- A null name means the children of every ctx.call and ctx.map. Unless `wait` is set, it cancels
-- one batch of unlocked rows, and leaves a row in follow_ups for the rest.
create or replace function taskledger._cancel_children(id uuid, name text, wait boolean default false)
returns void
language plpgsql as $$
#variable_conflict use_variable
declare
  at_most integer := case when not wait then taskledger._cancels_left() end;
  unfinished uuid[] := array(
    select c.id from taskledger.tasks c
    where (c.parent_id, c.parent_step) = (id, name) and c.finished_at is null
    union all
    select c.id from taskledger.tasks c
    where name is null and c.parent_id = id and c.parent_step is not null and c.finished_at is null
    limit at_most + 1);
  free uuid[] := unfinished;
begin
  if unfinished = '{}' then
    return;
  elsif not wait then
    free := array(
      select c.id from taskledger.tasks c where c.id = any (unfinished)
      limit at_most for no key update skip locked);
  end if;
  if free <> '{}' then
    perform taskledger._cancels_left(cardinality(free));
    perform taskledger._cancel_abandoned(free);
  end if;
  if cardinality(free) < cardinality(unfinished) then
    insert into taskledger.follow_ups (task_id, name) values (id, name);
  end if;
end $$;

comment on function taskledger._cancel_children is
  'Internal: cancels the unfinished children that a task waits for.';

-- sql/functions/children/catch_up.sql
-- Afterwards the successors of the failed children are locked, so none can be resumed a second
-- time, and each that has succeeded has given the parent its result.
create or replace function taskledger._catch_up(id uuid, name text) returns void
language plpgsql set jit = off as $$
#variable_conflict use_variable
declare
  locked uuid[];
  successors uuid[];
  lost record;
begin
  loop
    successors := array(select s.task from taskledger._successors(id, name) s order by s.task);
    exit when successors = locked;
    perform from taskledger.tasks t where t.id = any (successors) order by t.id for no key update;
    locked := successors;
  end loop;

  select o.index, o.failure into lost
  from taskledger._successors(id, name) s
  cross join lateral (
    select * from taskledger.child_outcomes o
    where (o.task_id, o.name, o.index) = (id, name, s.index) offset 0
  ) as o
  where s.task is null and o.had_journal
  order by o.index limit 1;
  if found then
    raise exception 'The child "%" (item %) is not run again: it has been removed, and with it the record of what it had done. It had ended with: % To run it from the start, resume from "%".',
      name, lost.index, regexp_replace(lost.failure, '\.?$', '.'), name using errcode = 'TL400';
  end if;

  update taskledger.child_outcomes o
  set child_id = t.id, status = t.status, result = t.result, failure = null, latest_id = null
  from taskledger._successors(id, name) s join taskledger.tasks t on t.id = s.task
  where s.succeeded and (o.task_id, o.name, o.index) = (id, name, s.index);
end $$;

comment on function taskledger._catch_up is
  'Internal: brings the failed outcomes of a resumed call or map up to date.';

-- sql/functions/children/check_child.sql
create or replace function taskledger._check_child(parent taskledger.tasks, name text, tool text)
returns void
language plpgsql as $$
declare
  max_depth constant integer := 64;
  missing text;
  refusal text;
begin
  if parent.depth >= max_depth then
    raise exception 'The child "%" is past the limit of % levels of depth. Does % call itself without end?',
      name, max_depth, tool using errcode = 'TL429';
  end if;
  select (select string_agg(scope, ' and ') from unnest(p.required_scopes) as scope
    where scope <> all (parent.scopes))
  into missing
  from taskledger.tools p where p.name = tool and p.runs_on_worker;
  if not found then
    refusal := taskledger._why_no_child(format('The child "%s"', name), tool);
    if refusal is not null then
      raise exception '%', refusal using errcode = 'TL400';
    end if;
    -- The update locks the row, so that _settle_awaited_tools skips it until this child is
    -- committed.
    insert into taskledger.awaited_tools values (tool)
    on conflict on constraint awaited_tools_pkey do update set name = excluded.name;
  elsif missing is not null then
    raise exception 'The child "%" is refused: % needs the scope %, which this task''s caller does not have.',
      name, tool, missing using errcode = 'TL400';
  end if;
end $$;

comment on function taskledger._check_child is
  'Internal: refuses a child that its parent may not start.';

-- sql/functions/children/check_tree.sql
create or replace function taskledger._check_tree(id uuid, name text, size integer, at_most integer)
returns void
language plpgsql as $$
begin
  if size > at_most then
    raise exception '"%" would take the tree of the task % past the limit of % tasks. Does a tool call itself without end? TASKLEDGER_MAX_TREE_SIZE raises the limit.',
      name, id, at_most using errcode = 'TL429';
  end if;
end $$;

comment on function taskledger._check_tree is
  'Internal: refuses children that would give their tree this size, if it is over the limit.';

-- sql/functions/children/count_down.sql
create or replace function taskledger._count_down(
  id uuid, name text, finished integer, freed integer, failed_index integer
) returns void
language plpgsql as $$
#variable_conflict use_variable
declare
  step record;
  started integer;
  -- Not now(): the history recognizes progress by a changed progress_at, even within one
  -- transaction.
  moment timestamptz := clock_timestamp();
begin
  update taskledger.task_steps s set children_left = s.children_left - finished
  where (s.task_id, s.kind, s.name) = (id, 'children', name) and s.state = 'waiting'
  returning s.children_left, s.request ->> 'mode' as mode, (s.request ->> 'count')::integer as total
  into step;
  if not found then
    perform taskledger._cancel_children(id, name);
    return;
  end if;

  if step.mode <> 'call' then
    update taskledger.tasks t
    set progress = step.total - step.children_left, total = step.total,
      progress_at = moment, updated_at = moment, asked_at = shown.asked_at,
      status_message = coalesce(shown.message,
        taskledger._count_of(step.total - step.children_left, step.total))
    from taskledger._status_from_questions(id) as shown
    where t.id = id;
  end if;
  if step.mode = 'settled' then
    failed_index := null;
  end if;

  if step.children_left = 0 or failed_index is not null then
    update taskledger.task_steps s set state = 'done', settled_at = now(),
      -- A small result comes with the journal, or each replay would send a query for each call.
      value = coalesce(to_json(failed_index), (
        select o.result from taskledger.child_outcomes o
        where step.mode = 'call' and (o.task_id, o.name, o.index) = (id, name, 0)
          and octet_length(o.result::text) <= 65536))
    where (s.task_id, s.kind, s.name) = (id, 'children', name);
    if step.children_left > 0 then
      perform taskledger._cancel_children(id, name);
    end if;
    perform taskledger._wake(id);
    return;
  end if;

  update taskledger.tasks t set waiting_for = null, queued_at = now(), updated_at = now(),
    deadline_credit = t.deadline_credit
      + date_part('epoch', now() - coalesce(t.clock_stopped_at, t.created_at)),
    clock_stopped_at = null
  where t.id = any (array(
    select c.id from taskledger.tasks c
    where (c.parent_id, c.parent_step) = (id, name) and c.waiting_for = 'turn'
    order by c.parent_index limit freed
    for no key update skip locked));
  get diagnostics started = row_count;
  insert into taskledger.follow_ups (task_id, name, freed)
  select id, name, freed - started
  where started < freed and (
    select true from taskledger.tasks c
    where (c.parent_id, c.parent_step) = (id, name) and c.waiting_for = 'turn'
    order by c.parent_index limit 1);
end $$;

comment on function taskledger._count_down is
  'Internal: counts finished children off, starts the next, and wakes the parent at the end.';

-- sql/functions/children/follow_up.sql
-- A child holds its own row while it tells its parent, and a parent holds its own while it cancels
-- its children. Neither waits for the other, so they cannot deadlock. Work on a locked row stays in
-- follow_ups, which workers read twice a second.
create or replace function taskledger._follow_up(ids uuid[]) returns void
language plpgsql as $$
declare
  target uuid;
  unfinished boolean;
  note record;
begin
  for target in select distinct unnest(ids) loop
    select t.finished_at is null into unfinished from taskledger.tasks t where t.id = target
    for no key update skip locked;
    continue when not found and exists (select from taskledger.tasks t where t.id = target);

    continue when unfinished is not true and taskledger._cancels_left() = 0;

    for note in
      with taken as (delete from taskledger.follow_ups f where f.task_id = target returning *)
      select name, sum(finished)::integer as finished, sum(freed)::integer as freed,
        (array_agg(failed_index) filter (where failed_index is not null))[1] as failed_index
      from taken group by name
    loop
      if unfinished is not true then
        perform taskledger._cancel_children(target, note.name);
      elsif note.name is null then
        perform taskledger._show_questions(target);
      else
        perform taskledger._count_down(
          target, note.name, note.finished, note.freed, note.failed_index);
      end if;
    end loop;
  end loop;
end $$;

comment on function taskledger._follow_up is
  'Internal: acts on what is in follow_ups for these tasks.';

-- sql/functions/children/grow_tree.sql
-- Call it last, since the other parents of the tree wait for its row until the commit.
create or replace function taskledger._grow_tree(id uuid, name text, added integer, at_most integer)
returns void
language plpgsql as $$
declare
  grown integer;
begin
  insert into taskledger.trees as tree (task_id, size) values (id, 1 + added)
  on conflict (task_id) do update set size = tree.size + added
  returning tree.size into grown;
  perform taskledger._check_tree(id, name, grown, at_most);
end $$;

comment on function taskledger._grow_tree is
  'Internal: counts new children into their tree, or refuses them.';

-- sql/functions/children/kept_children.sql
-- A resume copies failed outcomes too, but they count only if it also copied the call's entry.
create or replace function taskledger._kept_children(resumed_id uuid)
returns table (id uuid, name text, index integer)
language sql stable as $$
  select o.child_id, o.name, o.index from taskledger.child_outcomes o
  where o.task_id = resumed_id and o.index >= 0
    and (select t.parent_id is distinct from resumed_id from taskledger.tasks t where t.id = o.child_id)
    and (o.failure is null or (
      select true from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (resumed_id, 'children', o.name)))
$$;

comment on function taskledger._kept_children is
  'Internal: the children of earlier tasks whose outcomes a resumed task has kept.';

-- sql/functions/children/match_children.sql
-- `earlier` is the index of the child that has the item's tool and arguments. Equal items each get
-- one of their own, and those that succeeded go first.
create or replace function taskledger._match_children(id uuid, name text, tool text, arguments text[])
returns table (index integer, earlier integer)
language plpgsql stable set jit = off set enable_nestloop = off as $$
#variable_conflict use_variable
begin
  return query
  with item as (
    select a.n::integer - 1 as place, taskledger._call_hash(tool, a.given::json, id) as hash
    from unnest(arguments) with ordinality as a (given, n)
  ),
  child as (
    -- An outcome from release 0.2.0 may have no hash, and is then matched by its index.
    select o.index as place, coalesce(o.call_hash, case
        when count(*) over () = cardinality(arguments) then same.hash end) as hash,
      o.failure is not null as failed
    from taskledger.child_outcomes o left join item same on same.place = o.index
    where (o.task_id, o.name) = (id, name)
    union all
    select c.parent_index, taskledger._call_hash(c.tool, c.arguments, id), false
    from taskledger.tasks c
    where (c.parent_id, c.parent_step) = (id, name) and c.finished_at is null
  )
  select i.place, c.place
  from (select *, row_number() over (partition by hash order by place) as nth from item) as i
  join (
    select *, row_number() over (partition by hash order by failed, place < 0, place) as nth from child
  ) as c using (hash, nth);
end $$;

comment on function taskledger._match_children is
  'Internal: finds the child that an earlier run made for each item of a call or map.';

-- sql/functions/children/move_outcomes.sql
-- An outcome whose item is gone gets a negative index, and is kept in case the item comes back.
create or replace function taskledger._move_outcomes(id uuid, name text, tool text, arguments text[])
returns void
language plpgsql set jit = off set enable_nestloop = off as $$
#variable_conflict use_variable
declare
  indexes integer[];
  earlier integer[];
begin
  select array_agg(m.index), array_agg(m.earlier) into indexes, earlier
  from taskledger._match_children(id, name, tool, arguments) m;
  if exists (
    select from taskledger.child_outcomes o
    where (o.task_id, o.name) = (id, name) and o.call_hash is null
      and o.index not in (select unnest(earlier))
  ) then
    raise exception 'The items of "%" have changed, and its earlier children were removed, so it is not known which of them have run. Resume from "%" to run them all.',
      name, name using errcode = 'TL400';
  end if;

  -- The window makes the delete finish before the insert begins, so no two indexes collide.
  with taken as (
    delete from taskledger.child_outcomes o where (o.task_id, o.name) = (id, name) returning o.*
  )
  insert into taskledger.child_outcomes (
    task_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
    had_journal
  )
  select id, t.child_id, coalesce(m.index, -row_number() over (order by t.child_id)), name, t.status,
    t.failure, t.result, t.call_hash, t.latest_id, t.origin_id, t.had_journal
  from taken t left join unnest(indexes, earlier) as m (index, earlier) on m.earlier = t.index;
end $$;

comment on function taskledger._move_outcomes is
  'Internal: gives each outcome of a resumed call or map the index that its item has now.';

-- sql/functions/children/record_outcomes.sql
-- Returns the parents, each of which has a new row in follow_ups.
create or replace function taskledger._record_outcomes(children uuid[], unstarted boolean[])
returns uuid[]
language plpgsql as $$
declare
  parents uuid[];
begin
  with child as materialized (
    select t.*, ended.unstarted
    from unnest(children, unstarted) as ended (id, unstarted)
    cross join lateral (
      select t.id, t.parent_id, t.parent_step, t.parent_index, t.status, t.result,
        t.origin_id, t.has_children,
        taskledger._call_hash(t.tool, t.arguments, t.parent_id) as call_hash,
        case when t.status <> 'completed' or t.is_error
          then coalesce(t.status_message, 'It gave no reason') end as failure
      from taskledger.tasks t where t.id = ended.id offset 0
    ) as t
  ),
  copied as (
    insert into taskledger.child_outcomes (
      task_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
      had_journal
    )
    select parent_id, id, parent_index, parent_step, status, failure, result, call_hash,
      case when failure is not null then id end,
      case when failure is not null then coalesce(origin_id, id) end,
      case when failure is not null then has_children or exists (
        select from taskledger.task_steps s
        where s.task_id = child.id and s.kind not in ('defaults', 'patch') and s.state <> 'again'
          and not (s.blamed and s.next_calls is null)) end
    from child
    -- The parent may have been removed.
    where parent_id = any (array(
      select p.id from taskledger.tasks p
      where p.id = any (array(select distinct parent_id from child))))
    on conflict do nothing
  ),
  noted as (
    insert into taskledger.follow_ups (task_id, name, finished, freed, failed_index)
    select parent_id, parent_step, count(*), count(*) filter (where child.unstarted is not true),
      min(parent_index) filter (where failure is not null)
    from child group by parent_id, parent_step
    returning task_id
  )
  select array_agg(task_id) into parents from noted;
  return parents;
end $$;

comment on function taskledger._record_outcomes is
  'Internal: copies finished children''s outcomes to their parents.';

-- sql/functions/children/start_children.sql
-- The step's row is written with the children, under the parent's lock, so they are made once.
-- After a resume a child that succeeded is kept, and any other is itself resumed, or retried if it
-- was undone. `mode` is call, map, settled or start.
-- Returns false if the lease is lost or the row is locked.
create or replace function taskledger._start_children(
  id uuid, worker text, token integer, name text, mode text, tool text, arguments text[],
  digest text, call_seq integer, concurrency integer, traceparent text, max_tree_size integer
) returns boolean
language plpgsql set jit = off as $$
#variable_conflict use_variable
declare
  parent taskledger.tasks;
  awaited boolean := mode <> 'start';
  total integer := cardinality(arguments);
  has_earlier boolean := false;
  adopted integer := 0;
  finished boolean[];
  failed integer[];
  successors uuid[];
  made uuid[];
  resumed uuid[];
  left_to_do integer;
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  elsif (
    select s.request ->> 'digest' = digest from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (id, 'children', name)
  ) then
    return true;
  end if;
  parent := taskledger._lock_task(id);
  if parent.root_id is not null and taskledger._is_abandoned(parent.parent_id, parent.parent_step) then
    perform taskledger._cancel_abandoned(array[id]);
    return false;
  end if;
  -- A tree whose top has been removed starts again from here.
  parent.tree_id := coalesce((
    select t.id from taskledger.tasks t where t.id = coalesce(parent.tree_id, parent.root_id)), id);
  perform taskledger._check_child(parent, name, tool);
  -- An operator has let the task proceed with another call under this name.
  delete from taskledger.task_steps s where (s.task_id, s.kind, s.name) = (id, 'children', name);
  if parent.has_children then
    -- A proceed or a ctx.race may have left earlier children of this name. Cancel them first.
    perform taskledger._cancel_children(id, name, wait => true);
    delete from taskledger.follow_ups f where (f.task_id, f.name) = (id, name);
    has_earlier := awaited and exists (
      select from taskledger.child_outcomes o where (o.task_id, o.name) = (id, name));
  end if;

  if has_earlier then
    -- A resume of a child locks it before its outcome, so this does too.
    perform from taskledger.tasks t
    where t.id = any (array(
      select o.latest_id from taskledger.child_outcomes o where (o.task_id, o.name) = (id, name)))
    order by t.id for no key update;
    perform taskledger._move_outcomes(id, name, tool, arguments);
    perform taskledger._catch_up(id, name);
    select array_agg(s.index), array_agg(s.task), array_agg(s.finished),
      count(*) filter (where not s.finished)
    into failed, successors, finished, adopted
    from taskledger._successors(id, name) s;
    perform taskledger._adopt(parent, name, array_agg(s.index), array_agg(s.task))
    from unnest(failed, successors, finished) as s (index, task, is_finished)
    where not s.is_finished having count(*) > 0;
  else
    -- Check early, or in a full tree every parent would create its children before being refused.
    perform taskledger._check_tree(tree.task_id, name, tree.size + total, max_tree_size)
    from taskledger.trees tree where tree.task_id = parent.tree_id;
  end if;

  with missing as (
    select a.given, a.n - 1 as index, earlier.id as retry_of,
      case when earlier.is_undone is not true
        then coalesce(earlier.origin_id, earlier.id, o.origin_id) end as origin_id,
      row_number() over (order by a.n) + adopted as turn
    from unnest(arguments) with ordinality as a (given, n)
    left join lateral (
      select o.child_id, o.failure, o.origin_id from taskledger.child_outcomes o
      where has_earlier and (o.task_id, o.name, o.index) = (id, name, a.n::integer - 1)
      offset 0
    ) as o on true
    left join unnest(failed, successors, finished) as s (index, task, is_finished)
      on s.index = a.n - 1
    left join lateral (
      select t.id, t.origin_id, taskledger._is_undone(t) as is_undone
      from taskledger.tasks t where t.id = s.task offset 0
    ) as earlier on true
    where (o.child_id is null or o.failure is not null) and s.is_finished is not false
  )
  select array_agg(t.id), array_agg(case when t.origin_id is not null then t.retry_of end)
  into made, resumed
  from taskledger._insert_tasks((
    select json_agg(request) from (
      select tool, m.given as arguments, case when awaited then name end as step,
        case when awaited then m.index end as index, m.turn > concurrency as "awaitsTurn",
        m.retry_of as "retryOf", m.origin_id as "originId", traceparent
      from missing m order by m.turn
    ) as request), parent => parent) as t;

  if awaited and (parent.undo_waits or (parent.has_undo and exists (
    select from taskledger.task_steps s where (s.task_id, s.kind, s.name) = (id, 'began', name))))
  then
    update taskledger.tasks t set undo_waits = true where t.id = any (made);
  end if;

  if has_earlier then
    perform taskledger._copy_journal(r.earlier, r.child)
    from unnest(resumed, made) as r (earlier, child) where r.earlier is not null;
    delete from taskledger.child_outcomes o
    where (o.task_id, o.name) = (id, name) and o.failure is not null and o.index >= 0;
  end if;

  left_to_do := case when awaited then coalesce(cardinality(made), 0) + adopted else 0 end;
  insert into taskledger.task_steps
    (task_id, kind, name, state, message, request, value, children_left, settled_at, call_seq)
  values (id, 'children', name, case left_to_do when 0 then 'done' else 'waiting' end,
    case when mode in ('map', 'settled') then taskledger._count_of(total - left_to_do, total)
      else format('Waiting for the child task "%s"', name) end,
    json_build_object('tool', tool, 'mode', mode, 'count', total, 'digest', digest),
    case when not awaited then to_json(made[1]) end,
    left_to_do, case left_to_do when 0 then now() end, call_seq);
  update taskledger.tasks t set has_children = true where t.id = id and awaited and not t.has_children;
  perform taskledger._grow_tree(parent.tree_id, name, coalesce(cardinality(made), 0), max_tree_size);
  return true;
end $$;

comment on function taskledger._start_children(
  uuid, text, integer, text, text, text, text[], text, integer, integer, text, integer
) is
  'Internal: makes the children of one ctx.call, ctx.map or ctx.start.';

-- sql/functions/children/successors.sql
-- A failed child may have been resumed or retried on its own. Of the tasks that stem from it, this
-- prefers one that succeeded, then one that is unfinished, then the newest. `task` is null if that
-- one has been removed.
create or replace function taskledger._successors(id uuid, name text)
returns table (index integer, task uuid, finished boolean, succeeded boolean)
language sql stable set jit = off set enable_seqscan = off as $$
  select o.index, best.id, best.finished, best.succeeded
  from taskledger.child_outcomes o
  left join lateral (
    with recursive line (id) as (
      select unnest(array[o.child_id, o.latest_id])
      union
      select r.id from line
      cross join lateral (select t.id from taskledger.tasks t where t.retry_of = line.id offset 0) as r
    )
    select t.id, t.finished_at is not null as finished,
      t.status = 'completed' and not t.is_error as succeeded
    from line cross join lateral (select * from taskledger.tasks where id = line.id offset 0) as t
    where t.id <> o.child_id or o.latest_id = o.child_id
    order by succeeded desc, finished, t.created_at desc, t.id = o.child_id
    limit 1
  ) as best on true
  where (o.task_id, o.name) = (_successors.id, _successors.name)
    and o.failure is not null and o.index >= 0
$$;

comment on function taskledger._successors is
  'Internal: for each failed child of a call or map, the task that has got furthest with its work.';

-- sql/functions/db/actor.sql
create or replace function taskledger._actor() returns text
language sql stable
return coalesce(nullif(current_setting('taskledger.actor', true), ''), 'sql');

comment on function taskledger._actor is
  'Internal: the name that the history gives to this transaction.';

create or replace function taskledger._act_as(actor text) returns text
language sql
return set_config('taskledger.actor', actor, true);

comment on function taskledger._act_as is
  'Internal: sets the name that the history gives to the rest of this transaction.';

-- sql/functions/events/declare_hooks.sql
-- A new hook begins at `present`. One that was only down for a while goes on where it was.
create or replace function taskledger._declare_hooks(given json, present text, alive_ms float8)
returns void
language plpgsql as $$
begin
  delete from taskledger.hooks where alive_until < now() - interval '7 days';
  insert into taskledger.hooks as h (name, event, tool, owner, scopes, cursor, alive_until)
  select g.name, g.event, g.tool, g.owner, g.scopes, present, now() + taskledger._ms(alive_ms)
  from json_to_recordset(given) as g (name text, event text, tool text, owner text, scopes text[])
  -- Processes that start together lock the rows in one order.
  order by g.name
  on conflict (name) do update
  set event = excluded.event, tool = excluded.tool, owner = excluded.owner, scopes = excluded.scopes,
    cursor = case when h.alive_until is null then present else h.cursor end,
    alive_until = excluded.alive_until;
end $$;

comment on function taskledger._declare_hooks is
  'Internal: creates or replaces the hooks that a process has in its code.';

-- sql/functions/events/events.sql
-- An "asked" event has the status from before the question. A task that no worker runs has no such
-- event, only a change of status.
create or replace function taskledger._events(ids bigint[]) returns json
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return (
    select coalesce(json_agg(json_build_object(
      'id', e.id, 'at', taskledger._epoch_ms(e.at), 'taskId', e.task_id, 'rootId', t.root_id,
      'tool', e.tool, 'approvers', asked.approvers, 'name', kind.name,
      'owner', case when e.actor <> 'erased' or e.event <> 'asked' then coalesce(e.owner, t.owner) end,
      'status', case kind.name when 'task.input_required' then 'input_required' else e.status end
    ) order by e.id), '[]')
    from taskledger.task_events e
    left join lateral (
      select owner, root_id from taskledger.tasks where id = e.task_id offset 0
    ) as t on true
    cross join lateral (
      select case e.event when 'asked' then taskledger.readable(e.detail) ->> 'approvers' end offset 0
    ) as asked (approvers)
    cross join lateral (
      select case
        when e.event in ('completed', 'failed', 'cancelled') then 'task.finished'
        when asked.approvers is not null then 'approval.requested'
        else 'task.input_required'
      end
    ) as kind (name)
    where e.id = any (ids) and (
      e.event in ('completed', 'failed', 'cancelled', 'asked')
      or (e.event = 'status_changed' and e.status = 'input_required' and not exists (
        select from taskledger.tools p where p.name = e.tool and p.runs_on_worker))));
end $$;

comment on function taskledger._events is
  'Internal: those of these rows of the history that subscribers and hooks hear of. An erased one has no owner.';

create or replace function taskledger._epoch_ms(at timestamptz) returns bigint
language sql stable
return floor(extract(epoch from at) * 1000);

comment on function taskledger._epoch_ms is 'Internal: a time, in whole milliseconds since 1970.';

-- sql/functions/events/hook_overview.sql
create or replace view taskledger.hook_overview as
select h.name, h.event, h.tool, h.owner, h.last_at, h.last_task_id, last.status as last_status,
  case
    when h.alive_until <= now() then 'no live process declares it'
    when exists (select from taskledger.tools p where p.name = h.tool and p.paused)
      then 'the tool is paused'
    when not exists (
      select from taskledger.workers w where h.tool = any (w.tools) and w.alive_until > now())
      then 'no live worker serves this tool'
    when last.status = 'failed' or last.is_error then concat('its last task failed: ', last.status_message)
    when h.gap_at > now() - interval '7 days' then 'history was pruned before the hook had read it'
    when h.base_url is null then 'its links are only paths: set TASKLEDGER_PUBLIC_URL'
  end as note
from taskledger.hooks h
left join lateral (
  select t.status, t.is_error, t.status_message from taskledger.tasks t where t.id = h.last_task_id
) as last on true
-- A hook that a reload dropped, or that nobody has renewed for a week, is no longer in the code.
where h.alive_until >= now() - interval '7 days';

comment on view taskledger.hook_overview is 'One readable row for each hook.';
comment on column taskledger.hook_overview.name is 'The name of the hook.';
comment on column taskledger.hook_overview.event is 'The event for which it starts a task.';
comment on column taskledger.hook_overview.tool is 'The tool that it starts.';
comment on column taskledger.hook_overview.owner is 'The owner of its tasks.';
comment on column taskledger.hook_overview.last_at is 'When it last started a task.';
comment on column taskledger.hook_overview.last_task_id is 'That task.';
comment on column taskledger.hook_overview.last_status is 'Its status, while it is kept.';
comment on column taskledger.hook_overview.note is 'Something that needs attention.';

-- sql/functions/events/posts.sql
create or replace function taskledger._post_gap(subscription text) returns void
language plpgsql as $$
begin
  insert into taskledger.webhook_posts (subscription_id)
  select subscription where not exists (
    select from taskledger.webhook_posts where subscription_id = subscription and event_id is null);
end $$;

comment on function taskledger._post_gap is
  'Internal: queues the notice that a subscription has skipped events, unless one is waiting.';

-- The cursor moves in the transaction that queues the posts, so each event is queued once.
create or replace function taskledger._queue_posts(advances json) returns integer
language plpgsql set jit = off as $$
declare
  gaps text[];
  moved integer;
begin
  with free as (
    select a.* from json_to_recordset(advances)
      as a (id text, was text, becomes text, events bigint[], gap boolean)
    join taskledger.subscriptions s on s.id = a.id and s.cursor = a.was
    for no key update of s skip locked
  ), advanced as (
    update taskledger.subscriptions s set cursor = free.becomes from free where s.id = free.id
  ), queued as (
    insert into taskledger.webhook_posts (subscription_id, event_id) select id, unnest(events) from free
  )
  select count(*), array_agg(id) filter (where gap) into moved, gaps from free;
  perform taskledger._post_gap(id) from unnest(gaps) as id;
  return moved;
end $$;

comment on function taskledger._queue_posts is
  'Internal: queues events for subscriptions, and moves their cursors past them. Returns how many moved.';

-- `lost` says that one of `done` will never reach the receiver. A notice of a gap is never given up.
create or replace function taskledger._record_posts(
  subscription text, done uuid[], failed uuid[], accepted boolean, error text, lost boolean
) returns void
language plpgsql as $$
declare
  waits constant interval[] := '{1s, 5s, 30s, 2m, 10m, 30m, 1h}';
begin
  update taskledger.subscriptions s
  set last_delivery_at = case when accepted then now() else s.last_delivery_at end,
    last_error = coalesce(error, case when not accepted then s.last_error end),
    failed_since = case
      when failed <> '{}' then coalesce(s.failed_since, now())
      when not accepted then s.failed_since end
  where s.id = subscription;
  if not found then
    return;
  end if;

  delete from taskledger.webhook_posts where id = any (done);
  delete from taskledger.webhook_posts
  where id = any (failed) and event_id is not null and failures >= cardinality(waits);
  if found or lost then
    perform taskledger._post_gap(subscription);
  end if;
  update taskledger.webhook_posts
  set failures = failures + 1, next_at = now() + waits[least(failures + 1, cardinality(waits))]
  where id = any (failed);
end $$;

comment on function taskledger._record_posts is
  'Internal: removes the posts that are done or given up, and sets the next try of those that failed.';

-- sql/functions/events/put_subscription.sql
-- The row holds its place for at least a minute, in which it is granted its real lifetime.
create or replace function taskledger._put_subscription(
  id text, owner text, event text, arguments json, origin text, encrypted text
) returns void
language plpgsql as $$
declare
  max_subscriptions constant integer := 100;
begin
  -- Not `_lock_owner`, which an owner at the limit of unfinished tasks can keep busy.
  perform pg_advisory_xact_lock(hashtextextended('taskledger subscriptions ' || owner, 0));
  if max_subscriptions <= (
    select count(*) from taskledger.subscriptions s
    where s.owner = _put_subscription.owner and s.id <> _put_subscription.id and s.expires_at > now()
  ) then
    raise exception 'You have reached the limit of % webhook subscriptions. Unsubscribe from one.',
      max_subscriptions using errcode = 'TL429';
  end if;

  insert into taskledger.subscriptions as s (id, owner, event, arguments, origin, encrypted, expires_at)
  values (id, owner, event, arguments, origin, encrypted, now() + interval '1 minute')
  on conflict on constraint subscriptions_pkey do update
  set encrypted = excluded.encrypted, expires_at = greatest(s.expires_at, excluded.expires_at);
end $$;

comment on function taskledger._put_subscription is
  'Internal: stores a webhook subscription or its new secret, unless its owner has too many.';

-- sql/functions/events/read_history.sql
-- `top` and `top_at` are the newest row that the reader has seen. If the history no longer has it,
-- and no prune explains that, the database was put back to an earlier state and ids are used again.
create or replace function taskledger._read_history(
  firsts bigint[], lasts bigint[], top bigint, top_at bigint, page_size integer
) returns json
language plpgsql stable set enable_seqscan = off set jit = off as $$
declare
  pruned_through bigint := coalesce((select l.pruned_through from taskledger.ledger l), 0);
  ids bigint[];
begin
  if not coalesce(
    (select taskledger._epoch_ms(e.at) = top_at from taskledger.task_events e where e.id = top),
    top <= pruned_through)
  then
    return json_build_object('rewoundTo', coalesce((
      select json_build_object('top', e.id, 'at', taskledger._epoch_ms(e.at))
      from (
        select id, at from taskledger.task_events where id <= top order by id desc limit 1000000
      ) as e
      where taskledger._epoch_ms(e.at) <= top_at limit 1), '{"top": 0, "at": 0}'));
  end if;

  ids := array(
    select e.id from unnest(firsts, lasts) with ordinality as wanted (first, last, n)
    cross join lateral (
      select id from taskledger.task_events where id between wanted.first and wanted.last
      order by id limit page_size
    ) as e
    order by wanted.n, e.id limit page_size);
  return json_build_object(
    'prunedThrough', pruned_through,
    'isFull', cardinality(ids) = page_size,
    'events', taskledger._events(ids),
    'seen', (
      select coalesce(json_agg(array[lower(run), upper(run) - 1] order by run), '[]')
      from unnest((select range_agg(int8range(id, id + 1)) from unnest(ids) as id)) as run),
    'newest', (
      select json_build_object('top', e.id, 'at', taskledger._epoch_ms(e.at))
      from taskledger.task_events e where e.id = ids[cardinality(ids)]));
end $$;

comment on function taskledger._read_history is
  'Internal: the first rows of the history in these ranges of ids, as a subscriber or a hook needs them.';

-- sql/functions/events/start_hook_tasks.sql
-- Reads each task's row or its first event, since either one may have been removed.
create or replace function taskledger._stems_from_hook(id uuid) returns boolean
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return exists (
    with recursive line (task_id, actor) as (
      select _stems_from_hook.id, null::text
      union
      select source, first.actor from line
      cross join lateral (
        (select t.created_by,
          array_remove(array[t.parent_id, t.undo_of, t.retry_of, t.hook_for, t.alert_for], null)
        from taskledger.tasks t where t.id = line.task_id)
        union all
        (select e.actor, e.source_ids from taskledger.task_events e
        where e.task_id = line.task_id and e.event = 'created')
        limit 1
      ) as first (actor, source_ids)
      cross join unnest(first.source_ids) as source
    )
    select from line where starts_with(actor, 'hook:'));
end $$;

comment on function taskledger._stems_from_hook is
  'Internal: whether a hook started this task, or one whose child, retry, undo or alert it is.';

-- A handler may leave a submit unawaited, so one counts for a minute after its task ends. A later
-- one comes from something that the handler left running, such as a connection.
create or replace function taskledger._works_for_hook(id uuid) returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from taskledger.tasks t where t.id = _works_for_hook.id
      and (t.finished_at is null or t.finished_at > now() - interval '1 minute')
  ) and taskledger._stems_from_hook(id);
end $$;

comment on function taskledger._works_for_hook is
  'Internal: whether a task that this one''s handler submits now stems from a hook.';

-- The cursor moves in the transaction that starts the tasks, so each event starts one. Returns how
-- many it started, or null if another process, a prune or an erasure came first.
create or replace function taskledger._start_hook_tasks(
  name text, was text, becomes text, gap boolean, starts json
) returns integer
language plpgsql set jit = off as $$
declare
  hook taskledger.hooks;
  requests json;
  started uuid[];
begin
  -- An erasure must either find the new task, or have blanked its event by now.
  if not pg_try_advisory_xact_lock_shared(taskledger._history_lock()) then
    return null;
  end if;
  select * into hook from taskledger.hooks h
  where h.name = _start_hook_tasks.name and h.cursor = was for no key update skip locked;
  if not found then
    return null;
  end if;

  select json_agg(json_build_object(
    'tool', hook.tool, 'owner', hook.owner, 'scopes', hook.scopes, 'actor', 'hook:' || hook.name,
    'hookFor', e."taskId", 'arguments', s.arguments,
    -- With empty keys, a unique tool gets a new task and joins no existing one.
    'keys', '[]'::json) order by s.id)
  into requests
  from json_to_recordset(starts) as s (id bigint, arguments text)
  join json_to_recordset(taskledger._events(array(
    select id from json_to_recordset(starts) as s (id bigint)
  ))) as e (id bigint, "taskId" uuid, owner text) using (id)
  where e.owner is not null and not taskledger._stems_from_hook(e."taskId");
  started := array(select id from taskledger._insert_tasks(requests));

  update taskledger.hooks h
  set cursor = becomes, gap_at = case when gap then now() else h.gap_at end,
    last_at = case when started = '{}' then h.last_at else now() end,
    last_task_id = coalesce(started[cardinality(started)], h.last_task_id)
  where h.name = hook.name;
  return cardinality(started);
end $$;

comment on function taskledger._start_hook_tasks is
  'Internal: starts a hook''s task for each of these events, and moves its cursor past them.';

-- sql/functions/events/subscription_overview.sql
create or replace view taskledger.subscription_overview as
select s.id, s.owner, s.event, s.arguments, s.origin, s.expires_at, posts.waiting, s.last_delivery_at,
  case
    when s.expires_at <= now() then 'it has expired'
    when posts.next_at < now() - interval '30 seconds'
      then 'posts are overdue: does a running process have its TASKLEDGER_SECRET_KEY?'
    when s.failed_since is not null then format('posts have failed since %s: %s',
      date_trunc('second', s.failed_since), s.last_error)
    when posts.retrying > 0 then format('%s posts have failed, and will be tried again', posts.retrying)
    when s.last_error is not null then 'the receiver refused the last post for good'
  end as note
from taskledger.subscriptions s
cross join lateral (
  select count(*) as waiting, count(*) filter (where failures > 0) as retrying, min(next_at) as next_at
  from taskledger.webhook_posts where subscription_id = s.id
) as posts
where s.cursor is not null;

comment on view taskledger.subscription_overview is 'One readable row for each webhook subscription.';
comment on column taskledger.subscription_overview.id is 'The id that its posts carry.';
comment on column taskledger.subscription_overview.owner is 'Who subscribed.';
comment on column taskledger.subscription_overview.event is 'The name of the event.';
comment on column taskledger.subscription_overview.arguments is 'The task or tool that it is limited to.';
comment on column taskledger.subscription_overview.origin is 'The scheme, host and port of its URL.';
comment on column taskledger.subscription_overview.expires_at is 'When it ends, unless it is refreshed.';
comment on column taskledger.subscription_overview.waiting is 'How many posts the receiver has yet to accept.';
comment on column taskledger.subscription_overview.last_delivery_at is 'When a post last succeeded.';
comment on column taskledger.subscription_overview.note is 'Something that needs attention.';

-- sql/functions/files/copy_files.sql
-- Runs after the journal is copied. Attached files never change, so the two tasks share them. Of
-- the output, only the text that belongs to copied steps is copied. The resumed task emits the rest
-- anew.
create or replace function taskledger._copy_files(from_id uuid, to_id uuid, dropped_steps text[])
returns void
language plpgsql as $$
declare
  content uuid := gen_random_uuid();
begin
  insert into taskledger.task_files
    (task_id, name, mime_type, size, whole, created_at, content_id, first_task_id)
  select to_id, name, mime_type, size, whole, created_at, content_id, coalesce(first_task_id, from_id)
  from taskledger.task_files
  where task_id = from_id and whole and 'file:' || name not in (select unnest(dropped_steps));

  with kept as (
    select case when kind in ('step', 'failure') then name end as name, seq
    from taskledger.task_steps where task_id = to_id
  ),
  copied as (
    insert into taskledger.file_chunks (content_id, start, seq, count, step, data)
    select content, sum(length(c.data)) over (order by c.start) - length(c.data),
      c.seq, c.count, c.step, c.data
    from taskledger.task_files f join taskledger.file_chunks c using (content_id)
    where f.task_id = from_id and f.name = 'output'
      and (c.seq = -1 or c.seq in (select seq from kept) or c.step in (select name from kept))
    returning length(data) as bytes
  )
  insert into taskledger.task_files (task_id, name, mime_type, size, content_id)
  select to_id, 'output', 'text/plain; charset=utf-8', sum(bytes), content
  from copied having count(*) > 0;
end $$;

comment on function taskledger._copy_files(uuid, uuid, text[]) is
  'Internal: gives a resumed task the files and the output of the task before it.';

-- sql/functions/logs/write_logs.sql
-- Returns the tasks whose rows are locked, to be sent again. The lines of a removed task are dropped.
create or replace function taskledger._write_logs(ids uuid[], lines json) returns uuid[]
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  free uuid[] := array(select id from taskledger.tasks where id = any (ids) for key share skip locked);
begin
  insert into taskledger.task_logs (
    task_id, at, attempt, step, level, message, fields, stack, key, position)
  select l."taskId", l.at, l.attempt, l.step, l.level, l.message, l.fields::json, l.stack, l.key,
    l.position
  from json_to_recordset(lines) as l (
    "taskId" uuid, at timestamptz, attempt integer, step text, level text, message text,
    fields text, stack text, key text, position integer[])
  where l."taskId" = any (free)
  -- Only the line that counts the dropped lines is ever updated.
  on conflict (task_id, key) do update
  set message = excluded.message, fields = excluded.fields, position = excluded.position
  where excluded.key = 'dropped';
  return array(select id from taskledger.tasks where id = any (ids) and id <> all (free));
end $$;

comment on function taskledger._write_logs is
  'Internal: stores a batch of log lines.';

-- sql/functions/messages/enqueue_message.sql
-- Returns false for a repeat, also once the task has finished.
create or replace function taskledger._enqueue_message(id uuid, value json, idempotency_key text)
returns boolean
language plpgsql as $$
declare
  max_messages constant integer := 1000;
  max_bytes constant integer := 1048576;
  task taskledger.tasks := taskledger._lock_task(id);
  hash text;
  earlier text;
begin
  if length(idempotency_key) not between 1 and 255 then
    raise exception 'An idempotency key has 1 to 255 characters' using errcode = 'TL400';
  elsif idempotency_key is not null then
    hash := taskledger._message_hash(value);
    select k.value_hash into earlier from taskledger.message_keys k
    where (k.task_id, k.key) = (task.id, idempotency_key);
    if earlier = hash then
      return false;
    elsif found then
      raise exception 'This idempotency key was used for another message' using errcode = 'TL409';
    end if;
  end if;

  if task.finished_at is not null then
    raise exception 'The task has finished: it is %, and takes no more messages.', task.status
      using errcode = 'TL409';
  elsif exists (select from taskledger.tools where name = task.tool and not runs_on_worker) then
    raise exception 'No worker runs the tool "%", so its tasks cannot receive messages.', task.tool
      using errcode = 'TL409';
  elsif octet_length(value::text) > max_bytes then
    raise exception 'The message is % bytes, over the limit of %.', octet_length(value::text), max_bytes
      using errcode = 'TL400';
  elsif (select count(*) from taskledger.task_messages m where m.task_id = task.id) >= max_messages then
    raise exception 'The task''s inbox is at its limit of % messages. Wait until it has received some.',
      max_messages using errcode = 'TL429';
  end if;

  insert into taskledger.task_messages (task_id, value) values (id, coalesce(value, 'null'));
  if idempotency_key is not null then
    insert into taskledger.message_keys (task_id, key, value_hash) values (id, idempotency_key, hash);
  end if;
  if task.has_messages is null then
    update taskledger.tasks t set has_messages = true where t.id = task.id;
  end if;
  if exists (
    select from taskledger.task_steps s
    where s.task_id = task.id and s.kind = 'message' and s.state = 'waiting'
  ) then
    perform taskledger._wake(id), taskledger._hint('queued'), taskledger._hint('changed', id);
  end if;
  return true;
end $$;

comment on function taskledger._enqueue_message(uuid, json, text) is
  'Internal: puts a message that has been checked in the task''s inbox.';

-- sql/functions/messages/send.sql
create or replace function taskledger.send(id uuid, value json, idempotency_key text default null)
returns boolean
language plpgsql as $$
declare
  tool record;
  cause text;
begin
  select o.name, o.message_schema into tool
  from taskledger.tasks t join taskledger.tools o on o.name = t.tool
  where t.id = send.id and t.finished_at is null;
  if tool.message_schema is not null then
    cause := taskledger._misfit(
      taskledger.readable(tool.message_schema), taskledger.readable(coalesce(value, 'null')), 'message');
  end if;
  if cause is not null then
    raise exception 'Invalid message for %: %', tool.name, cause using errcode = 'TL400';
  end if;
  return taskledger._enqueue_message(id, value, idempotency_key);
end $$;

comment on function taskledger.send(uuid, json, text) is
  'Puts a JSON value in the task''s inbox, for ctx.receive. It is refused when the task has finished, when its inbox is full, or when its types or fields do not fit the tool''s schema. The worker checks the rest of the schema. A repeat of an idempotency_key returns false.';

create or replace function taskledger.send(id uuid, value jsonb, idempotency_key text default null)
returns boolean
language sql
return taskledger.send(id, value::json, idempotency_key);

comment on function taskledger.send(uuid, jsonb, text) is 'The same, for jsonb.';

create or replace function taskledger.send(id uuid, value text, idempotency_key text default null)
returns boolean
language sql
return taskledger.send(id, value::json, idempotency_key);

comment on function taskledger.send(uuid, text, text) is 'The same, for JSON as text.';

-- sql/functions/messages/unreceived.sql
-- A message is left in the inbox, or a receive has taken it and marked it "unheard". That mark is
-- `again` while a later receive may still give it to the handler, `done` once one has, and
-- `timed_out` when none will.
create or replace function taskledger._give_up_messages(ids uuid[]) returns void
language plpgsql as $$
begin
  update taskledger.task_steps set state = 'timed_out'
  where task_id = any (ids) and kind = 'unheard' and state = 'again';
  update taskledger.task_messages set unreceived = true where task_id = any (ids);
end $$;

comment on function taskledger._give_up_messages is
  'Internal: marks the messages that these finished tasks will never receive.';

create or replace function taskledger._unreceived(id uuid) returns integer
language plpgsql stable set jit = off set enable_seqscan = off as $$
begin
  return (select count(*) from taskledger.task_messages m where m.task_id = _unreceived.id and m.unreceived)
    + (select count(*) from taskledger.task_steps s
      where s.task_id = _unreceived.id and s.kind = 'unheard' and s.state = 'timed_out');
end $$;

comment on function taskledger._unreceived is
  'Internal: how many messages a task has accepted, and will never receive.';

-- sql/functions/operator/bulk/cancel_effects.sql
create or replace function taskledger._cancel_effects(
  ids uuid[], out children integer, out undos integer, out awaited integer
)
language sql stable set jit = off set enable_seqscan = off as $$
  with recursive ending as (
    select t.id, t.has_children, t.has_undo, false as is_child from taskledger.tasks t where t.id = any (ids)
    union all
    select c.* from ending cross join lateral (
      select t.id, t.has_children, t.has_undo, true from taskledger.tasks t
      where t.parent_id = ending.id and t.parent_step is not null and t.finished_at is null offset 0
    ) as c
    where ending.has_children
  )
  select count(*) filter (where is_child)::integer, count(*) filter (where has_undo)::integer,
    (select count(*)::integer from taskledger.tasks t where t.id = any (ids) and t.parent_step is not null)
  from ending
$$;

comment on function taskledger._cancel_effects is
  'Internal: how many descendants a cancel of these tasks takes along, how many undos it starts, and how many of them a parent waits for.';

-- sql/functions/operator/bulk/change_batch.sql
-- `matching` are those of `ids` that the filter still matches. The caller holds their rows.
create or replace function taskledger._change_batch(
  ids uuid[], matching uuid[], action text, any_status boolean
) returns json
language plpgsql as $$
declare
  task record;
  reason text;
  violated text;
  reasons text[] := '{}';
  refused uuid[] := '{}';
begin
  for task in
    select listed.id, sorted.reason from unnest(ids) as listed (id)
    left join taskledger._sort_out(ids, action, any_status) as sorted using (id)
    order by listed.id
  loop
    reason := coalesce(task.reason, case when task.id <> all (matching) then 'noLongerMatches' end);
    if reason is null then
      begin
        if action = 'cancel' then
          reason := case when not taskledger.cancel(task.id) then 'finished' end;
        elsif action = 'proceed' then
          reason := case when not taskledger.proceed(task.id) then 'notDiverged' end;
        else
          perform taskledger.retry(task.id, action = 'resume');
        end if;
      exception when sqlstate 'TL400' or sqlstate 'TL404' or sqlstate 'TL409' or sqlstate 'TL429' then
        get stacked diagnostics violated = constraint_name;
        reason := case violated when 'tasks_unique' then 'equalTask' else 'refused' end;
        refused := refused || task.id;
      end;
    end if;
    reasons := reasons || reason;
  end loop;

  return json_build_object(
    'changed', cardinality(array_positions(reasons, null)),
    'skipped', array_remove(reasons, null),
    'refused', refused);
end $$;

comment on function taskledger._change_batch is
  'Internal: cancels, retries, resumes or lets proceed a batch of tasks, and says what became of them.';

-- sql/functions/operator/bulk/erase_selected.sql
-- An erased id becomes the nil id, so that the bulk change still reports the task. A locked batch
-- is skipped: it is being changed, which empties it, and waiting could deadlock.
create or replace function taskledger._erase_selected(ids uuid[]) returns void
language sql set jit = off as $$
  update taskledger.selection_batches b
  set task_ids = array(
      select case when id = any (ids) then '00000000-0000-0000-0000-000000000000' else id end
      from unnest(b.task_ids) as id),
    outcome = jsonb_set(b.outcome::jsonb, '{refused}', (b.outcome -> 'refused')::jsonb - ids::text[])
  where (b.selection_id, b.number) in (
    select s.selection_id, s.number from taskledger.selection_batches s
    where (s.outcome -> 'refused')::jsonb ?| ids::text[]
      or (select bool_or(id in (select unnest(ids))) from unnest(s.task_ids) as id)
    for update skip locked)
$$;

comment on function taskledger._erase_selected is
  'Internal: takes the ids of erased tasks out of the selections of bulk changes.';

-- sql/functions/operator/cause.sql
-- The patterns are small and capture no groups. Joined into one, they take five times as long.
create or replace function taskledger._cause(message text) returns text
language plpgsql immutable as $body$
declare
  m text collate "C" := left(message, 600);
  -- In JSON, what is quoted is most often the error's name, so quotes count only before it.
  prose text collate "C" := split_part(m, '{', 1);
begin
  m := regexp_replace(prose, $$"[^"]*"|\Y'[^']*'\Y|`[^`]*`|“[^”]*”|‘[^’]*’$$, '…', 'g')
    || substr(m, length(prose) + 1);
  if strpos(m, '://') > 0 then
    -- A URL keeps its host and its first folder.
    m := regexp_replace(m, '://[^\s/?#"]+(?:/[\w-]+/|/)?', e'\\&\x01', 'g');
    m := replace(regexp_replace(m, '\x01[^\s"]*[^\s".,:;)]', '…', 'g'), e'\x01', '');
  end if;
  if strpos(m, '@') > 0 then
    m := regexp_replace(m, '[\w.+-]+@[\w.-]*\w', '…', 'g');
  end if;

  -- A number that is a code gets a \x01 after it, and stays.
  m := regexp_replace(m,
    $$(?:\mcode|[a-z_]Code|_code|[Ss]tatus|[Ee]rrno|signal|exit|SQLSTATE|HTTP(?:/[\d.]+)?|http)["' :=-]*\d{1,5}\M$$,
    e'\\&\x01', 'g');
  -- So does a well-known name. No rule could tell S3 from the seat S3.
  m := regexp_replace(m,
    '(?<!-)\m(?:S3|EC2|R2|Route53|K8s|Auth0|OAuth2|IPv[46]|MD5|SHA-?(?:1|256|512)|UTF-?(?:8|16)|base64|MP[34]|ORA-\d{5})\M(?!-)',
    e'\\&\x01', 'gi');
  if m ~ '\m[45][0-25]\d\M(?!\x01)' then
    m := regexp_replace(m,
      '(?:^|[(\[]|[:>…] |\m(?:[Ee]rror|[Cc]ode|returned|responded|answered|replied|got|with|said):? )'
        '(?:40\d|41[0-8]|42[1-9]|451|50\d|52\d)\M(?! (?:ms|bytes|items|rows)\M)',
      e'\\&\x01', 'g');
    m := regexp_replace(m, '\m[45]\d\d(?= (?:Bad|Unauth|Forbid|Not|Conflict|Too|Internal|Service|Gateway))',
      e'\\&\x01', 'g');
  end if;
  m := replace(regexp_replace(m, '[\w-]*\d(?:[\w-]|[.,:/+]\d)*(?![\w\x01])', '…', 'g'), e'\x01', '');

  -- Hashes and ids that happen to have no digit, and the words of a date.
  m := regexp_replace(m, '\m[a-f]{8,}\M|\m[a-z]+_[a-z]*[A-Z]\w{6,}', '…', 'g');
  m := regexp_replace(m, '\m(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|AM|PM)\M', '…', 'g');
  -- A list of values is one value, however long it is.
  m := regexp_replace(m, '…(?:[\s,;-]*…)+', '…', 'g');
  m := regexp_replace(m, '[\s\u00a0]{2,}|[\t-\r\u00a0]', ' ', 'g');
  return coalesce(nullif(btrim(left(btrim(m), 200)), ''), 'No message');
end $body$;

comment on function taskledger._cause is
  'Internal: a message with … for its ids, numbers and other values. Status and error codes stay.';

create or replace function taskledger._pattern_of(cause text) returns text
language sql immutable
return case cause when 'No message' then '%'
  else '%' || regexp_replace(regexp_replace(cause, '[\\%_]', '\\\&', 'g'), '[… ]+', '%', 'g') || '%' end;

comment on function taskledger._pattern_of is
  'Internal: a LIKE pattern that fits every message with this cause, and is much quicker to test.';

create or replace function taskledger._divergence_of(task_id uuid) returns text
language sql stable
return (select d.cause from taskledger.divergences d where d.task_id = _divergence_of.task_id);

comment on function taskledger._divergence_of is 'Internal: why a task has diverged.';

create or replace function taskledger._trouble_of(t taskledger.tasks) returns text
language sql stable
return case
  when t.waiting_for = 'diverged' then taskledger._divergence_of(t.id)
  when t.wake_at is not null then coalesce(t.last_error, t.status_message)
  else t.status_message
end;

comment on function taskledger._trouble_of is
  'Internal: the message of a task by which common_errors and the filter `cause` group it.';

-- sql/functions/operator/few_tasks.sql
-- A list walks back from the newest task until its page is full, which for a rare tool or owner is
-- the whole table. No one index has all their tasks, since each claim would then have to write to it.
create or replace function taskledger._few_tasks(tool text, owner text) returns uuid[]
language plpgsql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  most constant integer := 2000;
  ids uuid[];
begin
  if owner is not null then
    ids := array(
      select t.id from taskledger.tasks t where t.owner = _few_tasks.owner and not t.expired
      union all
      select t.id from taskledger.tasks t where t.owner = _few_tasks.owner and t.expired
      limit most + 1);
  end if;
  if tool is not null and (ids is null or cardinality(ids) > most) then
    ids := array(
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.queued_at is null and t.worker is null
      union all
      select t.id from taskledger.tasks t where t.tool = _few_tasks.tool and t.worker is not null
      union all
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.queued_at is not null and not t.suspect and t.held_for is null
      union all
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.queued_at is not null and t.suspect
      union all
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.held_for is not null and t.finished_at is null
      limit most + 1);
  end if;
  return case when cardinality(ids) <= most then ids end;
end $$;

comment on function taskledger._few_tasks is
  'Internal: the ids of an owner''s tasks, or else of a tool''s. Null if each has more than 2,000.';

-- sql/functions/operator/find_in.sql
-- Only the member that holds the text is opened at each level, so a large value is not taken apart.
create or replace function taskledger._find_in(arguments json, part text) returns json
language plpgsql immutable as $$
declare
  margin constant integer := 30;
  deepest constant integer := 20;
  quoted text := lower(to_jsonb(part)::text);
  escaped text := substr(quoted, 2, length(quoted) - 2);
  node jsonb := taskledger.readable(arguments);
  path text := 'arguments';
  member record;
  whole text;
  start integer;
  stop integer;
begin
  for level in 1..deepest loop
    select * into member from (
      select '.' || e.key as step, e.key, e.value
      from jsonb_each(case when jsonb_typeof(node) = 'object' then node end) as e
      union all
      select format('[%s]', e.n - 1), '', e.value
      from jsonb_array_elements(case when jsonb_typeof(node) = 'array' then node end)
        with ordinality as e (value, n)
    ) as m
    where strpos(lower(m.value::text), escaped) > 0 or strpos(lower(m.key), lower(part)) > 0
    limit 1;
    exit when not found;
    path := path || member.step;
    node := member.value;
  end loop;

  whole := coalesce(node #>> '{}', 'null');
  start := greatest(strpos(lower(whole), lower(part)) - margin, 1);
  stop := start + length(part) + 2 * margin;
  return json_build_object('in', left(path, 200), 'excerpt', concat(
    case when start > 1 then '…' end,
    substr(whole, start, stop - start),
    case when stop <= length(whole) then '…' end));
end $$;

comment on function taskledger._find_in is
  'Internal: the path of the first argument that holds this text, and the text around it.';

-- sql/functions/operator/is_unresolved.sql
-- The text is searched first, since parsing every error would take much longer.
create or replace function taskledger._is_refused(t taskledger.tasks) returns boolean
language sql stable
return case when strpos(t.error::text, '"refused"') > 0
  then taskledger.readable(t.error) ? 'refused' else false end;

comment on function taskledger._is_refused is
  'Internal: whether a task failed because a rule or an approver refused its call.';

create or replace function taskledger._was_run_again(task_id uuid, waiter_id uuid) returns boolean
language plpgsql stable set enable_seqscan = off as $$
declare
  -- A resume below has kept the failure, so only a retry from the start runs it again.
  is_kept boolean := false;
begin
  if exists (select from taskledger.tasks r where r.retry_of = task_id) then
    return true;
  end if;
  while waiter_id is not null loop
    if exists (select from taskledger.tasks r where r.retry_of = waiter_id) then
      if exists (
        select from taskledger.tasks r, taskledger.tasks c
        where r.retry_of = waiter_id and c.id = task_id and (r.origin_id is null or not is_kept and (
          select true from taskledger._kept_children(r.id) k
          where (k.name, k.index, k.id) = (c.parent_step, c.parent_index, c.id)) is null)
      ) then
        return true;
      end if;
      is_kept := true;
    end if;
    task_id := waiter_id;
    waiter_id := (
      select t.parent_id from taskledger.tasks t where t.id = task_id and t.parent_step is not null);
  end loop;
  return false;
end $$;

comment on function taskledger._was_run_again is
  'Internal: whether a task has been retried or resumed, by itself or with an ancestor that waited for it.';

-- Failed undos are left out, since _stuck_undos lists them with no limit of an hour.
create or replace function taskledger._is_unresolved(t taskledger.tasks) returns boolean
language sql stable
return (t.status = 'failed' or t.is_error) and t.undo_of is null and not taskledger._is_refused(t)
  and not taskledger._was_run_again(t.id, case when t.parent_step is not null then t.parent_id end);

comment on function taskledger._is_unresolved is
  'Internal: whether a task failed or returned an error result, and nobody has run it again.';

-- sql/functions/operator/left_behind.sql
-- A dead worker loses a task when its lease lapses, or when someone else ends the task first. That
-- event does not name the worker, so the worker is read from the claim before it.
create or replace function taskledger.left_behind()
returns table (worker text, task_id uuid, tool text, fate text)
language sql stable rows 100 set enable_seqscan = off set jit = off as $$
  with gone as materialized (
    select w.id, w.alive_until - taskledger._ms(w.lease_ms) as seen_at, w.alive_until
    from taskledger.workers w where w.alive_until <= now()
  ),
  loss as materialized (
    select e.id, e.task_id, e.at from taskledger.task_events e
    where e.at >= (select min(seen_at) from gone) and (e.event = 'lease_lapsed'
      or (e.event = 'cancelled' and e.attempt > 0)
      -- Nearly all of these are a worker's own, and are ruled out without a look at their tasks.
      or (e.event in ('completed', 'failed') and e.actor not in (select id from taskledger.workers)
        and exists (select from gone where e.at between seen_at and alive_until + interval '1 minute')))
  ),
  abandoned (worker, task_id, claimed_since) as (
    select t.worker, t.id, false from taskledger.tasks t
    where t.worker is not null and t.worker in (select id from gone)
    union all
    select gone.id, loss.task_id, claims.latest > loss.id
    from loss
    cross join lateral (
      select max(e.id) filter (where is_claim) as latest,
        (array_agg(case when is_claim then e.actor end order by e.id desc) filter (where e.id < loss.id))[1] as holder
      from taskledger.task_events e, lateral (select e.event in ('started', 'resumed')) as kind (is_claim)
      where e.task_id = loss.task_id
        and (is_claim or e.event in ('waiting', 'released', 'diverged', 'retrying', 'lease_lapsed'))
    ) as claims
    join gone on gone.id = claims.holder and loss.at >= gone.seen_at
  )
  select distinct on (a.worker, a.task_id) a.worker, t.id, t.tool,
    case
      when t.worker = a.worker then 'held'
      when t.status = 'failed' or t.is_error then 'failed'
      when t.status = 'completed' then 'succeeded'
      when t.status = 'cancelled' then 'cancelled'
      when a.claimed_since then 'taken over'
      else 'queued'
    end
  from abandoned a
  cross join lateral (select * from taskledger.tasks where id = a.task_id offset 0) as t
$$;

comment on function taskledger.left_behind is
  'The tasks that each dead worker held when it was last seen. Their fate is held (the lease has yet to be recovered), queued, taken over (and unfinished), succeeded, failed or cancelled.';

-- sql/functions/operator/phase.sql
-- A task is in exactly one phase. Given a literal, the planner keeps only that branch, whose
-- conditions are spelled as in the partial indexes.
create or replace function taskledger._is_in_phase(t taskledger.tasks, phase text) returns boolean
language sql stable
return case phase
  when 'expired' then t.expires_at <= now()
  when 'finished' then t.finished_at is not null and coalesce(t.expires_at > now(), true)
  when 'running' then t.worker is not null
  else t.finished_at is null and t.worker is null and case phase
    when 'queued' then t.queued_at is not null
      and ((not t.suspect and t.held_for is null) or t.suspect or t.held_for is not null)
    else t.queued_at is null and case phase
      when 'sleeping' then coalesce(t.waiting_for, 'outside') = 'sleep'
      when 'waiting for an answer' then coalesce(t.waiting_for, 'outside') = 'answer'
      when 'waiting for a signal' then coalesce(t.waiting_for, 'outside') = 'signal'
      when 'waiting for a message' then coalesce(t.waiting_for, 'outside') = 'message'
      when 'waiting for children' then coalesce(t.waiting_for, 'outside') = 'children'
      when 'waiting for its turn' then coalesce(t.waiting_for, 'outside') = 'turn'
      when 'waiting for earlier work' then coalesce(t.waiting_for, 'outside') = 'earlier'
      when 'diverged' then coalesce(t.waiting_for, 'outside') = 'diverged'
      when 'waiting for an outside worker' then t.wake_at is null
        and coalesce(t.waiting_for, 'outside') in ('outside', 'backoff', 'retry_after')
      when 'backing off' then t.wake_at is not null
        and coalesce(t.waiting_for, 'outside') in ('outside', 'backoff', 'retry_after')
        and (t.failures > 0 or coalesce(t.waiting_for, 'outside') <> 'outside')
      when 'scheduled' then t.wake_at is not null and t.failures = 0
        and coalesce(t.waiting_for, 'outside') = 'outside'
    end
  end
end;

comment on function taskledger._is_in_phase is
  'Internal: whether a task is in the phase of this name. Null means that it is not.';

create or replace function taskledger._phase(t taskledger.tasks) returns text
language sql stable
return case
  when taskledger._is_in_phase(t, 'finished') then 'finished'
  when taskledger._is_in_phase(t, 'expired') then 'expired'
  when taskledger._is_in_phase(t, 'running') then 'running'
  when taskledger._is_in_phase(t, 'queued') then 'queued'
  when taskledger._is_in_phase(t, 'scheduled') then 'scheduled'
  when taskledger._is_in_phase(t, 'backing off') then 'backing off'
  when taskledger._is_in_phase(t, 'sleeping') then 'sleeping'
  when taskledger._is_in_phase(t, 'waiting for an answer') then 'waiting for an answer'
  when taskledger._is_in_phase(t, 'waiting for a signal') then 'waiting for a signal'
  when taskledger._is_in_phase(t, 'waiting for a message') then 'waiting for a message'
  when taskledger._is_in_phase(t, 'waiting for children') then 'waiting for children'
  when taskledger._is_in_phase(t, 'waiting for its turn') then 'waiting for its turn'
  when taskledger._is_in_phase(t, 'waiting for earlier work') then 'waiting for earlier work'
  when taskledger._is_in_phase(t, 'diverged') then 'diverged'
  when taskledger._is_in_phase(t, 'waiting for an outside worker') then 'waiting for an outside worker'
end;

comment on function taskledger._phase is
  'Internal: what a task is doing, in words.';

-- sql/functions/operator/recent_outcomes.sql
-- A function, since a subquery would be costed for every event, and set off a slow JIT compilation.
create or replace function taskledger._ended_in_error(task_id uuid) returns boolean
language sql stable
return (select t.is_error from taskledger.tasks t where t.id = task_id);

comment on function taskledger._ended_in_error is
  'Internal: whether a task returned an error result.';

create or replace function taskledger._was_refused(task_id uuid) returns boolean
language plpgsql stable as $$
begin
  return exists (select from taskledger.tasks t where t.id = task_id and taskledger._is_refused(t));
end $$;

comment on function taskledger._was_refused is
  'Internal: _is_refused, by the task''s id.';

create or replace function taskledger._finished_before(task_id uuid, at timestamptz) returns boolean
language sql stable
return exists (select from taskledger.tasks t where t.id = task_id and t.finished_at < at);

comment on function taskledger._finished_before is
  'Internal: whether a task finished before a time.';

-- A whole minute, so that a link to the tasks of this hour stays the same between refreshes.
create or replace function taskledger._recent_since() returns timestamptz
language sql stable as $$
  select date_bin('1 minute', now(), 'epoch') - interval '1 hour'
$$;

comment on function taskledger._recent_since is 'Internal: when "the last hour" began.';

create or replace view taskledger._recent_outcomes as
select
  e.tool,
  e.at,
  case
    when e.event = 'failed' then 'failed'
    -- An error result always has a message, so most events need no look at their task.
    when e.message is not null and taskledger._ended_in_error(e.task_id) then 'error result'
    else 'succeeded'
  end as outcome,
  e.message,
  e.task_id
from taskledger.task_events e
where e.at >= taskledger._recent_since() and e.event in ('completed', 'failed')
  -- Lists go by finished_at, which is the start of the transaction, and so a little before the event.
  and (e.at >= taskledger._recent_since() + interval '1 minute'
    or not taskledger._finished_before(e.task_id, taskledger._recent_since()))
  and (e.event = 'completed' or not taskledger._was_refused(e.task_id));

comment on view taskledger._recent_outcomes is
  'Internal: the tasks that completed or failed in the last hour, without the refused calls.';
comment on column taskledger._recent_outcomes.tool is 'The name of the tool.';
comment on column taskledger._recent_outcomes.at is 'When the task ended.';
comment on column taskledger._recent_outcomes.outcome is 'succeeded, error result or failed.';
comment on column taskledger._recent_outcomes.message is 'Its status message.';
comment on column taskledger._recent_outcomes.task_id is 'The task, which may have been removed.';

-- sql/functions/operator/set_paused.sql
create or replace function taskledger._set_paused(
  tool text, schedule text, wanted boolean, out kind text, out changed boolean
)
language plpgsql as $$
declare
  target text := coalesce(tool, schedule);
  runs_on_worker boolean;
begin
  if num_nonnulls(tool, schedule) <> 1 then
    raise exception 'Name one tool or one schedule' using errcode = 'TL400';
  end if;
  -- Tasks can be submitted before any process has declared their tool.
  insert into taskledger.tools (name, runs_on_worker)
  select t.tool, true from taskledger.tasks t
  where wanted and t.tool = _set_paused.tool and t.queued_at is not null and not t.suspect
    and t.held_for is null
  limit 1
  on conflict do nothing;

  select p.runs_on_worker or p.paused into runs_on_worker from taskledger.tools p where p.name = tool;
  if runs_on_worker then
    kind := 'tool';
    update taskledger.tools p set paused = wanted where p.name = target and p.paused <> wanted;
    changed := found;
    perform taskledger._hint('queued');
  elsif exists (select from taskledger.schedules s where s.name = target) then
    kind := 'schedule';
    update taskledger.schedules s set paused = wanted where s.name = target and s.paused <> wanted;
    changed := found;
  elsif not runs_on_worker then
    raise exception 'No worker runs the tool %, so it cannot be paused', to_json(target)
      using errcode = 'TL409';
  else
    raise exception 'There is no % named %',
      case when tool is null then 'schedule' else 'task tool or schedule' end, to_json(target)
      using errcode = 'TL404';
  end if;
end $$;

comment on function taskledger._set_paused is
  'Internal: pauses or unpauses a tool or a schedule.';

-- sql/functions/operator/why_unserved.sql
-- A worker that cannot write cannot report that either, so the note for dead workers names both
-- causes.
create or replace function taskledger._why_unserved(tool text) returns text
language plpgsql stable as $$
begin
  return (
    select case
      when count(*) = 0 then 'no live worker serves this tool'
      when max(w.alive_until) <= now() then 'no live worker serves this tool: its workers have died, '
        || 'or cannot write to the database (a full disk, a missing privilege, or a read-only server)'
      when every(w.claim_error is not null) filter (where w.alive_until > now())
        then 'its workers cannot claim tasks: ' || min(w.claim_error) filter (where w.alive_until > now())
    end
    from taskledger.workers w where tool = any (w.tools));
end $$;

comment on function taskledger._why_unserved is
  'Internal: why no worker can claim the tasks of a tool, if none can.';

-- sql/functions/questions/approvals.sql
create or replace view taskledger.approvals as
select s.task_id, s.root_id, s.name, s.approvers, s.message, t.tool, t.owner,
  s.created_at as asked_at, s.wake_at as closes_at, s.request, t.parent_step, t.parent_index
from taskledger.task_steps s
join taskledger.tasks t on t.id = s.task_id
where s.approvers is not null and s.state = 'waiting'
  and (s.wake_at is null or s.wake_at > now()) and t.finished_at is null;

comment on view taskledger.approvals is 'The open questions that wait for an approver.';
comment on column taskledger.approvals.task_id is 'The task that asks.';
comment on column taskledger.approvals.root_id is
  'For a child''s question, the task that the client waits for.';
comment on column taskledger.approvals.name is 'The name given to ctx.elicit.';
comment on column taskledger.approvals.approvers is 'The scope of those who may answer.';
comment on column taskledger.approvals.message is 'The question.';
comment on column taskledger.approvals.tool is 'The task''s tool.';
comment on column taskledger.approvals.owner is
  'The task''s owner, who may not answer. Nor may those in tasks.started_by.';
comment on column taskledger.approvals.asked_at is 'When it was asked.';
comment on column taskledger.approvals.closes_at is 'When it times out, if it does.';
comment on column taskledger.approvals.request is
  'The question with its form, and the arguments of a call to another server.';
comment on column taskledger.approvals.parent_step is 'For a child, its name in its parent.';
comment on column taskledger.approvals.parent_index is 'For a child, its place in a map.';

-- sql/functions/questions/first_name.sql
-- An author's own name may end in "#2" too, so the stored form decides.
create or replace function taskledger._first_name(name text, request json) returns text
language sql immutable
return coalesce(
  case when strpos(name, '#') > 0 then taskledger.readable(request) -> 'refused' ->> 'first' end,
  name);

comment on function taskledger._first_name is
  'Internal: the name that a question had before any answer to it was refused.';

-- sql/functions/questions/note_withdrawal.sql
create or replace function taskledger._note_withdrawal() returns trigger
language plpgsql as $$
begin
  -- When a question is deleted with its task, no task is found here.
  insert into taskledger.withdrawn_questions (task_id, name, first_name, root_id, approvers, at)
  select t.id, old.name, taskledger._first_name(old.name, old.request), old.root_id, old.approvers,
    now()
  from taskledger.tasks t where t.id = old.task_id
  on conflict (task_id, name) do update
  set root_id = excluded.root_id, approvers = excluded.approvers, at = excluded.at;
  return null;
end $$;

comment on function taskledger._note_withdrawal is
  'Internal: notes a question that has left the journal without an answer.';

create or replace trigger note_withdrawal after delete on taskledger.task_steps
for each row when (old.kind = 'question' and old.state = 'waiting')
execute function taskledger._note_withdrawal();

-- sql/functions/questions/show_questions.sql
create or replace function taskledger._show_questions(id uuid) returns void
language plpgsql as $$
begin
  update taskledger.tasks t
  set status = shown.status, status_message = shown.message, asked_at = shown.asked_at,
    updated_at = now(),
    progress_at = clock_timestamp() -- so that a new message alone is no event
  from taskledger._status_from_questions(_show_questions.id) as shown
  where t.id = _show_questions.id and t.finished_at is null
    and (t.status, t.status_message, t.asked_at)
      is distinct from (shown.status, shown.message, shown.asked_at)
    and (shown.message is not null or t.status = 'input_required' or t.asked_at is not null);
end $$;

comment on function taskledger._show_questions is
  'Internal: brings a task''s status up to date with its open questions.';

-- sql/functions/questions/starters.sql
-- An operator can start a task in another's name, by a schedule or a retry, and must not then
-- approve it. Each task has its own copy of the names, since those it stems from may be removed.

create or replace function taskledger._starters(id uuid) returns text[]
language plpgsql stable set jit = off set enable_seqscan = off as $$
begin
  -- A resumed parent adopts children that were made before the resume, and so lack its names.
  return nullif(array(
    with recursive line (parent_id, started_by) as (
      select t.parent_id, t.started_by from taskledger.tasks t where t.id = _starters.id
      union
      select p.* from line cross join lateral (
        select t.parent_id, t.started_by from taskledger.tasks t where t.id = line.parent_id offset 0
      ) as p
    )
    select distinct unnest(started_by) from line), '{}');
end $$;

comment on function taskledger._starters is
  'Internal: who has scheduled, run, retried or resumed a task, or one that it stems from.';

create or replace function taskledger._with_actor(starters text[]) returns text[]
language sql stable
return (
  select array_agg(distinct name)
  from unnest(starters || substring(taskledger._actor() from '^operator:(.*)$')) as name
  where name is not null);

comment on function taskledger._with_actor is
  'Internal: adds the operator who acts in this transaction, if one does, to a list of starters.';

create or replace function taskledger._new_starters(
  inherited text[], schedule text, retry_of uuid, alert_for uuid
) returns text[]
language plpgsql as $$
begin
  if schedule is not null then
    return taskledger._with_actor(
      (select s.started_by from taskledger.schedules s where s.name = schedule));
  elsif retry_of is not null then
    return taskledger._with_actor(inherited || taskledger._starters(retry_of));
  end if;
  return taskledger._starters(alert_for);
end $$;

comment on function taskledger._new_starters is
  'Internal: started_by for a schedule''s run, a retry or an onFailure task.';

create or replace function taskledger._has_started(person text, id uuid) returns boolean
language sql stable
return (
  select coalesce(person = any (t.owner || taskledger._starters(t.id)), false)
  from taskledger.tasks t where t.id = _has_started.id);

comment on function taskledger._has_started is
  'Internal: whether this person is a task''s owner or one of its starters, and so cannot approve it.';

-- Whoever replaces a schedule may keep what an earlier author chose, so earlier names are kept too.
create or replace function taskledger._note_schedule_author() returns trigger
language plpgsql as $$
begin
  new.started_by := taskledger._with_actor(new.started_by);
  return new;
end $$;

comment on function taskledger._note_schedule_author is
  'Internal: notes the operator who makes or replaces a schedule.';

create or replace trigger note_author
before insert or update of cron, time_zone, tool, arguments, owner, scopes on taskledger.schedules
for each row execute function taskledger._note_schedule_author();

-- sql/functions/questions/status_from_questions.sql
-- The owner is told of a question for approvers, and is not asked, so the task stays working.
create or replace function taskledger._status_from_questions(
  id uuid, out status text, out message text, out asked_at timestamptz
)
language plpgsql stable as $$
declare
  diverged record;
begin
  select d.since,
    case d.task_id when id then 'The task has diverged. '
      else format('Its child task %s has diverged. ', d.task_id) end || d.cause as message
  into diverged
  from (
    select * from taskledger.divergences d where d.task_id = id
    union all
    (select * from taskledger.divergences d where d.root_id = id limit 1)
  ) as d limit 1;

  select
    case when bool_or(q.approvers is null) then 'input_required' else 'working' end,
    nullif(concat_ws(' | ',
      diverged.message,
      'Waiting for an answer: ' || string_agg(q.message, ' | ') filter (where q.approvers is null),
      string_agg('Waiting for approval by someone else with the scope ' || q.approvers || ': '
        || q.message, ' | ')), ''),
    least(min(q.created_at), diverged.since)
  into status, message, asked_at
  from (
    select * from taskledger._questions(id) q order by q.approvers is not null, q.created_at limit 10
  ) as q;
end $$;

comment on function taskledger._status_from_questions is
  'Internal: the status and message that a task''s open questions, or a divergence, give it.';

-- sql/functions/questions/unless_asking.sql
create or replace function taskledger._unless_asking(task taskledger.tasks, message text)
returns text
language sql immutable
return case when task.status = 'working' and task.asked_at is null then message else task.status_message end;

comment on function taskledger._unless_asking is
  'Internal: a task''s new status message, unless its present one shows an open question.';

-- sql/functions/queue/announce_worker.sql
-- A worker has had an outage if it was silent for half a lease, or says that it cannot renew its
-- leases. Other workers may have had one too, and a dead connection takes seconds to replace. So
-- for the next two thirds of a lease it is not steady: see _lapse_counts.
create or replace function taskledger._announce_worker(
  worker_id text, tool_names text[], slots integer, lease integer, cannot_renew boolean, claim_failure text
) returns void
language plpgsql as $$
begin
  insert into taskledger.workers as w (id, tools, concurrency, lease_ms, alive_until, claim_error)
  values (worker_id, tool_names, slots, lease, now() + taskledger._ms(lease), claim_failure)
  on conflict (id) do update
  set tools = excluded.tools, alive_until = excluded.alive_until, claim_error = excluded.claim_error,
    steady_from = case when cannot_renew or taskledger._is_silent(w.alive_until, w.lease_ms)
      then now() + taskledger._ms(greatest(lease / 1.5, 2000)) else w.steady_from end;
end $$;

comment on function taskledger._announce_worker is
  'Internal: records that a worker lives, and whether it has been away.';

-- sql/functions/queue/attempt_failed.sql
create or replace function taskledger._attempt_failed(task taskledger.tasks, message text)
returns text
language sql stable
return taskledger._unless_asking(task, format('Attempt %s failed: %s', task.attempt, message));

comment on function taskledger._attempt_failed is
  'Internal: the status message of a task that will be tried again.';

-- sql/functions/queue/claim_tasks.sql
-- `turns` maps a tool to the owner and limit key that this worker served last. `marks` goes from one
-- claim to the next, and says where each lane was left. `retry_ms` says how soon a limit may let
-- another task start. Arguments over `inline_bytes` are left out, and the worker reads them later.
-- `fitting` are diverged tasks that the worker's code fits.
create or replace function taskledger._claim_tasks(
  worker_id text, token integer, lease_ms integer, wanted integer, tool_names text[],
  turns jsonb, last_owner text, inout marks jsonb, inline_bytes integer, fitting uuid[],
  out tasks json, out retry_ms float8
)
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  lanes jsonb;
  picked tid[];
  ready timestamptz[];
  limited boolean;
  blocked boolean;
  instead tid[];
  instead_ready timestamptz[];
  taken integer;
begin
  perform taskledger._act_as(worker_id);

  -- A second pass is made only if the first found a lane whose rows were all locked.
  for pass in 1 .. 2 loop
    select jsonb_agg(l) filter (where l.share > 0), min(l.retry_ms), bool_or(l.rooms is not null)
    into lanes, retry_ms, limited
    from (
      select o.*, name, taskledger._lane_start(marks, name, o.queued_at) as start
      from taskledger._open_lanes(tool_names, turns, wanted, pass = 2) as o,
        concat_ws(' ', o.tool, o.owner, o.key, o.priority) as name
    ) as l;
    exit when lanes is null;
    if jsonb_array_length(lanes) > 1 then
      lanes := taskledger._share_out(lanes, wanted, last_owner);
    end if;
    select * into picked, ready, marks, blocked from taskledger._pick_from_lanes(lanes);
    exit when not blocked;
  end loop;

  -- A suspect is claimed first, and alone. This check comes last, or a sweep that commits during
  -- the claim could hand over the other tasks of the dead worker without the suspect.
  if exists (select from taskledger.tasks t where t.queued_at is not null and t.suspect) then
    select * into instead, instead_ready from taskledger._pick_from_suspects(tool_names);
  end if;
  if instead is null and fitting is not null then
    select * into instead, instead_ready from taskledger._pick_from_diverged(fitting, wanted);
  end if;
  if instead is not null then
    picked := instead;
    ready := instead_ready;
    marks := null;
    limited := true;
  end if;

  if limited then
    perform taskledger._charge_rates(picked);
  end if;
  if picked is null then
    tasks := '[]';
    return;
  end if;
  with claimed as (
    update taskledger.tasks t
    set worker = worker_id, lease_token = token, lease_until = now() + taskledger._ms(lease_ms),
      attempt = t.failures + 1, runs = t.runs + 1, queued_at = null, waiting_for = null,
      updated_at = now()
    from unnest(picked, ready) as chosen (row_id, ready_since)
    where t.ctid = chosen.row_id
      and (t.root_id is null or not taskledger._is_abandoned(t.parent_id, t.parent_step))
    returning t.id, t.tool, t.owner, t.scopes, t.attempt, t.runs,
      case when octet_length(t.arguments::text) <= inline_bytes then t.arguments::text end as arguments,
      date_part('epoch', now() - chosen.ready_since) * 1000 as "waitedMs",
      -- Most tasks have none of these fields, and pay nothing for them.
      case when t.suspect or t.limit_key <> '' or octet_length(t.arguments::text) > inline_bytes
        or num_nonnulls(t.origin_id, t.root_id, t.scheduled_at, t.traceparent, t.undo_of, t.edits) > 0
      then json_strip_nulls(json_build_object(
        'failedTrials', case when t.suspect then greatest(-taskledger._strikes_left(t.id), 0) end,
        'limitKey', t.limit_key, 'argumentBytes', octet_length(t.arguments::text),
        'originId', t.origin_id, 'rootId', t.root_id, 'traceparent', t.traceparent,
        'undoOf', t.undo_of, 'undoWaits', t.undo_waits, 'edits', t.edits,
        'scheduledAt', date_part('epoch', t.scheduled_at) * 1000))
      end as extra
  )
  select coalesce(json_agg(claimed), '[]'), count(*) into tasks, taken from claimed;
  if taken < cardinality(picked) then
    perform taskledger._cancel_abandoned(array(
      select t.id from unnest(picked) as row_id join taskledger.tasks t on t.ctid = row_id
      where t.worker is null));
    retry_ms := 0;
  end if;
end $$;

comment on function taskledger._claim_tasks(
  text, integer, integer, integer, text[], jsonb, text, jsonb, integer, uuid[]
) is
  'Internal: leases a batch of tasks to a worker.';

-- sql/functions/queue/complete_attempts.sql
-- Writes the whole finished row itself, which spares each task a call of the guard trigger.
create or replace function taskledger._complete_attempts(
  worker_id text, ids uuid[], tokens integer[], results text[], tool_errors text[]
) returns integer[]
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  saved integer[];
begin
  perform taskledger._act_as(worker_id);
  with held as materialized (
    select * from unnest(ids, tokens, results, tool_errors)
        with ordinality as a (id, token, result, tool_error, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  ),
  done as (
    update taskledger.tasks t
    set status = 'completed', result = held.result::json,
      is_error = held.tool_error is not null, status_message = held.tool_error,
      last_error = coalesce(held.tool_error, t.last_error),
      asked_at = null, worker = null, lease_token = null, lease_until = null,
      updated_at = now(), finished_at = now(), expires_at = now() + taskledger._ms(t.ttl_ms)
    from held where t.ctid = held.row_id
    returning held.n
  )
  select coalesce(array_agg(n), '{}') into saved from done;
  return saved;
end $$;

comment on function taskledger._complete_attempts is
  'Internal: stores a batch of results.';

-- sql/functions/queue/hand_back.sql
-- With no reason the task is queued. Otherwise it waits for an outside worker, or for `ms`.
create or replace function taskledger._hand_back(
  id uuid, worker text, token integer, reason text, ms float8, message text
) returns boolean
language plpgsql as $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  end if;
  update taskledger.tasks t
  set worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
    status_message = taskledger._unless_asking(t, coalesce(message, t.status_message)),
    queued_at = case when reason is null then now() end,
    wake_at = now() + taskledger._ms(ms),
    waiting_for = reason
  where t.id = _hand_back.id;
  return true;
end $$;

comment on function taskledger._hand_back is
  'Internal: frees a task from its worker, at no cost in attempts.';

-- sql/functions/queue/is_silent.sql
-- Any outage that lets a lease lapse is longer than this.
create or replace function taskledger._is_silent(alive_until timestamptz, lease_ms integer) returns boolean
language sql stable
return alive_until < now() + taskledger._ms(lease_ms / 2);

comment on function taskledger._is_silent is
  'Internal: whether a worker has given no sign of life for half a lease.';

-- sql/functions/queue/limits/defaults_hash.sql
create or replace function taskledger._defaults_hash(limits jsonb) returns text
language sql immutable as $$
  select left(md5(jsonb_object_agg(by, defaults)::text), 8)
  from jsonb_to_recordset(limits) as l (by text, defaults jsonb) where defaults is not null
$$;

comment on function taskledger._defaults_hash is
  'Internal: a hash of the defaults that a tool''s limit keys depend on, or null if it has none.';

-- sql/functions/queue/limits/has_room.sql
create or replace function taskledger._has_room(tool text, limits jsonb, owner text, arguments json)
returns boolean
language plpgsql as $$
begin
  if limits is null then
    return true;
  elsif not taskledger._lock_limits(limits) then
    return false;
  end if;
  return not exists (
    select from taskledger._rooms(
      limits, taskledger._count_running(tool, limits), owner, taskledger._limit_key(limits, arguments))
    where room <= 0);
end $$;

comment on function taskledger._has_room is
  'Internal: whether its limits let one task start. If so, they stay locked for this claim.';

-- sql/functions/queue/limits/limit_key.sql
-- A JSON object from each `by` to its value. A missing value is the schema's default, or else the
-- empty key, and a long one is hashed so that it fits an index. `defaults` tells _rekey whether the
-- key was made under the present defaults.
create or replace function taskledger._limit_key(limits jsonb, arguments json) returns text
language plpgsql immutable as $$
declare
  key jsonb;
  has_defaults boolean;
begin
  select jsonb_object_agg(by, case when length(value) > 64 then md5(value) else value end),
    bool_or(defaults is not null)
  into key, has_defaults
  from jsonb_to_recordset(limits) as l (by text, defaults jsonb),
    coalesce(
      case when defaults is null then taskledger.readable(arguments)
        else taskledger._with_defaults(taskledger.readable(arguments), defaults)
      end #>> (string_to_array(by, '.'))[2:], '') as value
  where by ^@ 'arguments.';
  if has_defaults then
    key := key || jsonb_build_object('defaults', taskledger._defaults_hash(limits));
  end if;
  return coalesce(key::text, '');
end $$;

comment on function taskledger._limit_key is
  'Internal: the arguments that a task''s limits go by.';

-- sql/functions/queue/limits/lock_limits.sql
create or replace function taskledger._limit_lock(id text) returns bigint
language sql immutable
return hashtextextended('taskledger limit ' || id, 0);

comment on function taskledger._limit_lock is
  'Internal: the key of a limit''s advisory lock.';

-- Other workers' claims are invisible until they commit, so a limit is counted under a lock.
create or replace function taskledger._lock_limits(limits jsonb) returns boolean
language plpgsql as $$
declare
  id text;
begin
  for id in select l.id from jsonb_to_recordset(limits) as l (id text) order by l.id loop
    if not pg_try_advisory_xact_lock(taskledger._limit_lock(id)) then
      return false;
    end if;
  end loop;
  return true;
end $$;

comment on function taskledger._lock_limits is
  'Internal: takes the locks under which limits are counted, if they are free.';

-- sql/functions/queue/limits/rekey.sql
-- Returns whether any task was moved, or null if the lane's key is already up to date.
create or replace function taskledger._rekey(tool text, limits jsonb, owner text, key text)
returns boolean
language plpgsql as $$
begin
  if not exists (
    select from jsonb_to_recordset(limits) as l (by text)
    where taskledger._key_by(l.by, owner, key) is null
  ) and nullif(key, '')::jsonb ->> 'defaults' is not distinct from
    (case when limits @? '$[*].defaults' then taskledger._defaults_hash(limits) end)
  then
    return null;
  end if;
  update taskledger.tasks t set limit_key = taskledger._limit_key(limits, t.arguments)
  where t.id = any (array(
    select q.id from taskledger.tasks q
    where (q.tool, q.owner, q.limit_key) = (_rekey.tool, _rekey.owner, key)
      and q.queued_at is not null and not q.suspect and q.held_for is null
    order by q.priority desc, q.queued_at
    limit 2000
    for no key update skip locked));
  return found;
end $$;

comment on function taskledger._rekey is
  'Internal: moves tasks that were queued before their limits or defaults to the right lanes.';

-- sql/functions/queue/limits/release_held.sql
-- Returns whether any task came back. A bucket with a task that is locked stays due.
create or replace function taskledger._release_held(buckets text[]) returns boolean
language plpgsql as $$
declare
  released boolean;
begin
  buckets := array(
    select b.id from taskledger.rate_buckets b where b.id = any (buckets) and b.release_at is not null
    for no key update skip locked);
  if cardinality(buckets) = 0 then
    return false;
  end if;

  update taskledger.tasks t set held_for = null
  where t.id = any (array(
    select h.id from taskledger.tasks h where h.held_for = any (buckets) and h.finished_at is null
    for no key update skip locked));
  released := found;
  update taskledger.rate_buckets b
  set release_at = (
    select now() from taskledger.tasks h where h.held_for = b.id and h.finished_at is null limit 1)
  where b.id = any (buckets);
  return released;
end $$;

comment on function taskledger._release_held is
  'Internal: puts the tasks that these rates hold back into the queue''s index again.';

create or replace function taskledger._release_on_change() returns trigger
language plpgsql as $$
begin
  -- Claims write these buckets in another order, so keep them out.
  perform pg_advisory_xact_lock(taskledger._limit_lock(l.id))
  from jsonb_to_recordset(taskledger._limits_of(old)) as l (id text, rate float8)
  where l.rate is not null order by l.id;
  update taskledger.rate_buckets b set release_at = now()
  where b.id = any (array(
    select t.held_for from taskledger.tasks t
    where t.held_for is not null and t.finished_at is null and t.tool = old.name));
  return null;
end $$;

comment on function taskledger._release_on_change is
  'Internal: has a tool''s held tasks looked at again when its limits change.';

create or replace trigger release_on_change after update of limits on taskledger.tools
for each row when (old.limits is not null and old.limits::text is distinct from new.limits::text)
execute function taskledger._release_on_change();

create or replace function taskledger._release_on_move() returns trigger
language plpgsql as $$
begin
  new.held_for := null;
  return new;
end $$;

comment on function taskledger._release_on_move is
  'Internal: puts a held task back into the queue''s index when an edit moves it to another lane.';

create or replace trigger release_on_move before update of tool, owner on taskledger.tasks
for each row when (old.held_for is not null and (new.tool, new.owner) <> (old.tool, old.owner))
execute function taskledger._release_on_move();

create or replace function taskledger._release_on_reset() returns trigger
language plpgsql as $$
begin
  update taskledger.tasks t set held_for = null where t.held_for = old.id and t.finished_at is null;
  return null;
end $$;

comment on function taskledger._release_on_reset is
  'Internal: puts held tasks back into the queue''s index when their bucket is deleted by hand.';

create or replace trigger release_on_reset after delete on taskledger.rate_buckets
for each row when (old.release_at is not null)
execute function taskledger._release_on_reset();

-- sql/functions/queue/limits/set_aside.sql
-- A claim reads past each lane that a rate holds back, so thousands of them would slow every claim.
-- Their tasks leave the queue's index until the rate is about to have room. That costs two writes
-- for each task each time, so it is skipped if a bucket has more tasks than seconds to wait.
create or replace function taskledger._set_aside(tool text, limits jsonb, lanes jsonb) returns void
language plpgsql as $$
declare
  -- Counting a deep lane at every claim would cost more than reading past it.
  deepest constant integer := case when random() < 0.02 then 1000 else 20 end;
  ids uuid[];
  buckets text[];
begin
  select array_agg(task), array_agg(seen.bucket) into ids, buckets
  from (
    select l.bucket, lane.ids, most, sum(cardinality(lane.ids)) over (partition by l.bucket) as sharing
    from jsonb_to_recordset(lanes) as l (owner text, key text, bucket text, until timestamptz)
    cross join least(floor(date_part('epoch', l.until - now())), deepest) as most
    cross join lateral (
      select array(
        select t.id from taskledger.tasks t
        where (t.tool, t.owner, t.limit_key) = (_set_aside.tool, l.owner, l.key)
          and t.queued_at is not null and not t.suspect and t.held_for is null
        limit most + 1) as ids
      offset 0
    ) as lane
  ) as seen
  cross join unnest(seen.ids) as task
  where seen.sharing <= seen.most;

  -- The lock makes a change of the limits wait, and then release these tasks too.
  if ids is null or not exists (
    select from taskledger.tools p where p.name = tool and taskledger._limits_of(p) = _set_aside.limits
    for share skip locked)
  then
    return;
  end if;

  -- Release them early, or a lane that stayed in the index would take their turn.
  with due as (
    update taskledger.rate_buckets b set release_at = least(b.release_at, l.until - interval '500 ms')
    from (
      select bucket, min(until) as until
      from jsonb_to_recordset(lanes) as l (bucket text, until timestamptz)
      where bucket = any (buckets) group by bucket
    ) as l
    where b.id = l.bucket
    returning b.id
  )
  update taskledger.tasks t set held_for = held.bucket
  from unnest(ids, buckets) as held (id, bucket)
  cross join lateral (
    select q.ctid as row_id from taskledger.tasks q where q.id = held.id and q.queued_at is not null
    for no key update skip locked
  ) as locked
  where t.ctid = locked.row_id and held.bucket in (select id from due);
end $$;

comment on function taskledger._set_aside is
  'Internal: takes the tasks of lanes that wait for a rate out of the claim''s way.';

-- sql/functions/queue/limits/with_defaults.sql
-- src/tools/argument-defaults.ts makes `defaults`. A null `value` is a missing one.
create or replace function taskledger._with_defaults(value jsonb, defaults jsonb) returns jsonb
language plpgsql immutable as $$
declare
  field record;
  filled jsonb;
begin
  if value is null or value = 'null' and not defaults ? 'takesNull' then
    value := coalesce(defaults -> 'default', value);
  end if;
  if jsonb_typeof(value) = 'object' then
    for field in select f.key, f.value as defaults from jsonb_each(defaults -> 'properties') f loop
      filled := taskledger._with_defaults(value -> field.key, field.defaults);
      if filled is not null then
        value := value || jsonb_build_object(field.key, filled);
      end if;
    end loop;
  elsif jsonb_typeof(value) = 'array' and defaults ? 'items' then
    return (
      select coalesce(jsonb_agg(taskledger._with_defaults(item, defaults -> 'items') order by n), '[]')
      from jsonb_array_elements(value) with ordinality as items (item, n));
  end if;
  return value;
end $$;

comment on function taskledger._with_defaults is
  'Internal: arguments with the defaults of their tool''s schema.';

-- sql/functions/queue/lock_lease.sql
-- It never waits, so a transaction left open on the row ties up no connection. The worker tells a
-- lock from a lost lease with _lost_leases, and tries again.
create or replace function taskledger._lock_lease(id uuid, worker text, token integer)
returns boolean
language plpgsql as $$
begin
  perform taskledger._act_as(worker);
  return exists (select from taskledger._lock_held(id, worker, token));
end $$;

comment on function taskledger._lock_lease is
  'Internal: locks a task for its attempt, unless the lease is lost or the row is locked.';

-- sql/functions/queue/max_attempts.sql
-- An undo must outlast crashes also when its tool allows a single attempt.
create or replace function taskledger._max_attempts(t taskledger.tasks) returns integer
language sql stable
return case when t.undo_of is not null then 30
  else (select p.max_attempts from taskledger._policy(t.tool) p) end;

comment on function taskledger._max_attempts is
  'Internal: how many attempts a task may use.';

-- sql/functions/queue/next_lane.sql
-- Lanes are walked backwards, since a lane's last entry is live and its first ones are often dead.
-- Gives the priority and time of that last task too.
create or replace function taskledger._next_lane(
  tool text, inout owner text, inout key text, skip_locked boolean,
  out priority integer, out queued_at timestamptz
)
language plpgsql as $$
begin
  if skip_locked then
    select t.owner, t.limit_key, t.priority, t.queued_at into owner, key, priority, queued_at
    from taskledger.tasks t
    where t.tool = _next_lane.tool and t.queued_at is not null and not t.suspect
      and t.held_for is null and (t.owner, t.limit_key) < (_next_lane.owner, key)
    order by t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1
    for no key update skip locked;
  else
    select t.owner, t.limit_key, t.priority, t.queued_at into owner, key, priority, queued_at
    from taskledger.tasks t
    where t.tool = _next_lane.tool and t.queued_at is not null and not t.suspect
      and t.held_for is null and (t.owner, t.limit_key) < (_next_lane.owner, key)
    order by t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;
  end if;
end $$;

comment on function taskledger._next_lane is
  'Internal: the lane of a tool that follows the one given.';

-- sql/functions/queue/open_lanes.sql
-- A lane is the queued tasks of one tool, owner and limit key. Each costs one index probe, however
-- deep it is, and a tool with nothing queued costs nothing. A row with no share only gives retry_ms.
-- `priority` and `queued_at` are those of the lane's last task.
create or replace function taskledger._open_lanes(
  tool_names text[], turns jsonb, wanted integer, skip_locked boolean
)
returns table (
  tool text, owner text, key text, priority integer, queued_at timestamptz, share integer,
  rooms jsonb, retry_ms float8
)
language plpgsql as $$
declare
  policy record;
  next record;
begin
  select t.tool, t.owner, t.limit_key, t.priority, t.queued_at into next from taskledger.tasks t
  where t.queued_at is not null and not t.suspect and t.held_for is null
  order by t.tool desc, t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;

  while next.tool is not null loop
    tool := next.tool;
    owner := next.owner;
    key := next.limit_key;
    priority := next.priority;
    queued_at := next.queued_at;
    if tool = any (tool_names) then
      select p.paused, taskledger._limits_of(p) as limits into policy
      from taskledger.tools p where p.name = tool;
      select t.tool, t.owner, t.limit_key, t.priority, t.queued_at into next from taskledger.tasks t
      where t.queued_at is not null and not t.suspect and t.held_for is null
        and (t.tool, t.owner, t.limit_key) < (_open_lanes.tool, _open_lanes.owner, key)
      order by t.tool desc, t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;

      if policy.paused then
        null;
      elsif policy.limits is null and next.tool is distinct from tool then
        -- The tool's only lane.
        share := wanted;
        return next;
      else
        return query
        select tool, l.owner, l.key, l.priority, l.queued_at,
          case when l.room > 0 then
            -- An even part of what is wanted, with the remainder going to the first lanes.
            least(l.room, (wanted - l.turn) / count(*) filter (where l.room > 0) over () + 1)::integer
          end,
          l.rooms, l.retry_ms
        from taskledger._walk_lanes(
          tool, policy.limits, _open_lanes.owner, turns -> tool ->> 0, turns -> tool ->> 1, wanted,
          skip_locked) as l;
      end if;
    end if;

    if next.tool = tool then
      select t.tool, t.owner, t.limit_key, t.priority, t.queued_at into next from taskledger.tasks t
      where t.queued_at is not null and not t.suspect and t.held_for is null
        and t.tool < _open_lanes.tool
      order by t.tool desc, t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;
    end if;
  end loop;
end $$;

comment on function taskledger._open_lanes is
  'Internal: the lanes that a claim may take from, and how much from each.';

-- sql/functions/queue/pick_from_lanes.sql
-- `ready` is when each picked task became ready, and `marks` is where each lane was left. `blocked`
-- is true if a lane gave nothing, because its rows are locked or were just claimed.
create or replace function taskledger._pick_from_lanes(
  lanes jsonb, out picked tid[], out ready timestamptz[], out marks jsonb, out blocked boolean
)
language plpgsql as $$
declare
  lane record;
begin
  marks := '{}';
  blocked := false;
  for lane in
    select l.name, taken.*
    from jsonb_to_recordset(lanes) as l (
      name text, tool text, owner text, key text, priority integer, start timestamptz, share integer)
    cross join lateral (
      select array_agg(head.ctid) as picked, array_agg(head.ready) as ready,
        max(head.queued_at) filter (where head.priority = l.priority) as mark
      from (
        select t.ctid, t.priority, t.queued_at, taskledger._ready_since(t.queued_at, t.updated_at) as ready
        from taskledger.tasks t
        where (t.tool, t.owner, t.limit_key) = (l.tool, l.owner, l.key)
          and t.queued_at >= l.start and not t.suspect and t.held_for is null
        order by t.priority desc, t.queued_at
        limit l.share
        for no key update skip locked
      ) as head
    ) as taken
  loop
    picked := picked || lane.picked;
    ready := ready || lane.ready;
    marks := marks || jsonb_build_object(lane.name, lane.mark);
    blocked := blocked or lane.picked is null;
  end loop;
end $$;

comment on function taskledger._pick_from_lanes is
  'Internal: locks each lane''s share of tasks.';

-- sql/functions/queue/pick_from_suspects.sql
create or replace function taskledger._pick_from_suspects(
  tool_names text[], out picked tid[], out ready timestamptz[]
)
language plpgsql as $$
declare
  task record;
begin
  for task in
    select t.id, t.tool, t.owner, t.arguments, taskledger._limits_of(p) as limits
    from taskledger.tasks t left join taskledger.tools p on p.name = t.tool
    where t.queued_at is not null and t.suspect and t.tool = any (tool_names) and p.paused is not true
    order by t.queued_at
  loop
    continue when not taskledger._has_room(task.tool, task.limits, task.owner, task.arguments);
    select array[t.ctid], array[t.updated_at] into picked, ready from taskledger.tasks t
    where t.id = task.id and t.queued_at is not null
    for no key update skip locked;
    exit when found;
  end loop;
end $$;

comment on function taskledger._pick_from_suspects is
  'Internal: locks one task that may have killed its workers.';

-- sql/functions/queue/record_throw.sql
-- Returns whether the task will be tried again, or null if the lease is lost or the row is locked.
-- Clients see `message`. `detail` is for operators, and has the causes too.
create or replace function taskledger._record_throw(
  id uuid, worker text, token integer, message text, detail text, error json, retryable boolean
) returns boolean
language plpgsql as $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return null;
  end if;
  update taskledger.tasks t
  set failures = t.failures + 1, last_error = detail,
    status_message = taskledger._attempt_failed(t, message),
    worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
    wake_at = now() + taskledger._ms(
      (select taskledger._backoff_ms(p.backoff_ms, t.failures) from taskledger._policy(t.tool) p))
  where t.id = _record_throw.id and retryable
    and t.failures + 1 < taskledger._max_attempts(t);
  if found then
    -- `blamed` marks the failures that ended the task, and the task has not ended.
    update taskledger.task_steps s set blamed = false where s.task_id = id and s.blamed;
    return true;
  end if;
  update taskledger.tasks t
  set status = 'failed', status_message = message, last_error = detail,
    error = _record_throw.error, failures = t.failures + 1
  where t.id = _record_throw.id;
  return false;
end $$;

comment on function taskledger._record_throw is
  'Internal: schedules a retry after a throw, or fails the task.';

-- sql/functions/queue/renew.sql
-- With `waits`, it queues for the lock on the first task. It holds no other lock meanwhile, so it
-- cannot deadlock. It soon gives up, since a long transaction must not use up other tasks' turns.
create or replace function taskledger._renew(
  worker_id text, ids uuid[], tokens integer[], lease_ms integer, waits boolean
) returns setof integer
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
begin
  if waits then
    begin
      set local lock_timeout = '2s';
      perform from taskledger.tasks t
      where t.id = ids[1] and taskledger._holds(t.worker, t.lease_token, worker_id, tokens[1])
      for no key update;
    exception when lock_not_available then null;
    end;
  end if;
  return query
  with held as materialized (
    select * from unnest(ids, tokens) with ordinality as a (id, token, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  )
  update taskledger.tasks t
  -- A later renewal may have overtaken one that waited.
  set lease_until = greatest(t.lease_until, now() + taskledger._ms(lease_ms))
  from held where t.ctid = held.row_id
  returning held.n::integer;
end $$;

comment on function taskledger._renew(text, uuid[], integer[], integer, boolean) is
  'Internal: renews a batch of leases.';

-- sql/functions/queue/report_progress.sql
create or replace function taskledger._report_progress(
  worker_id text, ids uuid[], tokens integer[], progresses float8[], totals float8[], messages text[]
) returns setof integer
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
begin
  return query
  with held as materialized (
    select * from unnest(ids, tokens, progresses, totals, messages)
        with ordinality as a (id, token, progress, total, message, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  )
  update taskledger.tasks t
  set progress = held.progress, total = held.total, progress_at = now(), updated_at = now(),
    status_message = taskledger._unless_asking(t, held.message)
  from held where t.ctid = held.row_id
  returning held.n::integer;
end $$;

comment on function taskledger._report_progress is
  'Internal: stores a batch of progress reports.';

-- sql/functions/queue/running_steps.sql
-- Each of `steps` is a JSON array of {name, ms}. Returns the places of the reports that were stored.
create or replace function taskledger._report_steps(
  worker_id text, ids uuid[], tokens integer[], steps text[]
) returns setof integer
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
begin
  return query
  with held as materialized (
    select * from unnest(ids, tokens, steps) with ordinality as a (id, token, ages, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  )
  update taskledger.tasks t
  set reported_steps = (
    select json_agg(json_build_object('run', t.runs, 'name', s.name, 'since', now() - taskledger._ms(s.ms)))
    from json_to_recordset(held.ages::json) as s (name text, ms float8))
  from held where t.ctid = held.row_id
  returning held.n::integer;
end $$;

comment on function taskledger._report_steps is
  'Internal: stores which steps a batch of attempts are in.';

-- A report is up to half a second old, so the steps that have ended since are left out.
create or replace view taskledger.running_steps as
select t.id as task_id, t.tool, r.name, r.since
from taskledger.tasks t
cross join lateral json_to_recordset(t.reported_steps) as r (run integer, name text, since timestamptz)
where t.worker is not null and r.run = t.runs and (
  select true from taskledger.task_steps s
  where s.task_id = t.id and s.kind in ('step', 'failure') and s.name = r.name
    and coalesce(s.later_tries[cardinality(s.later_tries)], s.created_at) > r.since
  limit 1) is null;

comment on view taskledger.running_steps is
  'The steps that running tasks are in. A step shows within about a second, and each task has at most 100.';
comment on column taskledger.running_steps.task_id is 'The task.';
comment on column taskledger.running_steps.tool is 'The task''s tool.';
comment on column taskledger.running_steps.name is 'The name of the step.';
comment on column taskledger.running_steps.since is 'When its present try began.';

-- sql/functions/queue/share_out.sql
-- Each owner's first task goes before any owner's second. Lanes that share a limit share its room.
create or replace function taskledger._share_out(lanes jsonb, wanted integer, last_owner text)
returns jsonb
language plpgsql as $$
begin
  return (
    with candidate as (
      select l.*,
        row_number() over (partition by l.owner order by head.priority desc, head.queued_at) as round
      from jsonb_to_recordset(lanes) as l (
        name text, tool text, owner text, key text, priority integer, start timestamptz,
        share integer, rooms jsonb)
      cross join lateral (
        select t.priority, t.queued_at from taskledger.tasks t
        where (t.tool, t.owner, t.limit_key) = (l.tool, l.owner, l.key)
          and t.queued_at >= l.start and not t.suspect and t.held_for is null
        order by t.priority desc, t.queued_at
        limit l.share
      ) as head
    ),
    ranked as materialized (
      select *, row_number() over (order by round, owner >= last_owner, owner desc) as place
      from candidate
    ),
    past_limit as (
      select place from (
        select place, room.value::integer as room,
          row_number() over (partition by room.key order by place) as taken
        from ranked, jsonb_each_text(ranked.rooms) as room
      ) as counted
      where taken > room
    ),
    shared as (
      select name, tool, owner, key, priority, start, count(*) as share
      from (
        select * from ranked where place not in (select place from past_limit)
        order by place limit wanted
      ) as best
      group by name, tool, owner, key, priority, start
    )
    select jsonb_agg(shared order by owner >= last_owner, owner desc, key desc) from shared);
end $$;

comment on function taskledger._share_out is
  'Internal: divides a claim among lanes that compete.';

-- sql/functions/queue/strikes_left.sql
-- Three lapses in a row, with no step, wait or throw between them, make a task a suspect.
create or replace function taskledger._strikes_left(id uuid) returns integer
language plpgsql stable as $$
begin
  return 3 - (
    select count(*) from taskledger.task_events e
    where e.task_id = _strikes_left.id and e.event = 'lease_lapsed' and e.id > (
      select coalesce(max(p.id), 0) from taskledger.task_events p
      where p.task_id = _strikes_left.id and p.event in ('step_saved', 'waiting', 'retrying')));
end $$;

comment on function taskledger._strikes_left is
  'Internal: how many more lapses make a task a suspect. Negative once it is one and lapses again.';

-- sql/functions/queue/sweep/apply_deadlines.sql
-- Goes owner by owner, so that it can use tasks_pending and needs no index of its own.
create or replace function taskledger._apply_deadlines(batch_size integer)
returns table (id uuid, tool text, attempt integer)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  due uuid[];
begin
  perform taskledger._act_as('sweeper');
  with recursive busy (owner) as (
    select min(t.owner) from taskledger.tasks t where t.finished_at is null and t.worker is null
    union all
    select (
      select min(t.owner) from taskledger.tasks t
      where t.finished_at is null and t.worker is null and t.owner > busy.owner)
    from busy where busy.owner is not null
  ),
  held (id) as materialized (select unnest(d.held_ids) from taskledger.divergences d),
  overdue as materialized (
    select late.id from busy cross join lateral (
      select t.id from taskledger.tasks t
      where t.owner = busy.owner and t.finished_at is null and t.worker is null
        and t.deadline_at < now() and t.id not in (select held.id from held)
        and (t.waiting_for = 'turn' and t.parent_id in (select held.id from held)) is not true
      limit batch_size
      for no key update skip locked
    ) as late
    union all
    select late.id from (
      select t.id from taskledger.tasks t
      where t.worker is not null and t.deadline_at < now() and t.id not in (select held.id from held)
      limit batch_size
      for no key update skip locked
    ) as late
    limit batch_size
  )
  select array_agg(overdue.id) into due from overdue;
  if due is null then
    return;
  end if;

  update taskledger.tasks t
  set deadline_at = present.deadline,
    deadline_credit = -coalesce((select taskledger._time_paused(p.paused_seconds, p.paused_at)
      from taskledger.tools p where p.name = t.tool), 0),
    clock_stopped_at = case when t.clock_stopped_at is not null or t.waiting_for = 'turn' then now() end
  from (
    select late.id, taskledger._present_deadline(late) as deadline from taskledger.tasks late
    where late.id = any (due) and late.deadline_credit is not null
  ) as present
  where t.id = present.id and present.deadline >= now();

  return query
  update taskledger.tasks t
  set status = 'failed',
    status_message = 'The task did not finish before its deadline'
      || coalesce('. Last error: ' || t.last_error, '')
  where t.id = any (due) and t.deadline_at < now()
  returning t.id, t.tool, t.attempt;
end $$;

comment on function taskledger._apply_deadlines is
  'Internal: fails overdue tasks, or moves a default deadline that leaves out some of their time.';

-- sql/functions/queue/sweep/apply_retention.sql
-- Reads apply the TTL themselves. `expired` is set only to take a task out of tasks_by_owner.
create or replace function taskledger._apply_retention(batch_size integer)
returns integer
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  removable_at timestamptz := now() - (select retention from taskledger.ledger);
  marked integer;
  removed integer;
begin
  perform taskledger._act_as('sweeper');
  update taskledger.tasks set expired = true
  where id = any (array(
    select id from taskledger.tasks
    where not expired and expires_at <= now()
    order by expires_at limit batch_size
    for no key update skip locked));
  get diagnostics marked = row_count;

  delete from taskledger.tasks
  where id = any (array(
    select id from taskledger.tasks t
    where expired and expires_at <= removable_at
      -- An undo needs the journal while it runs, and when it has failed and waits for an operator.
      and (has_undo is null or not exists (
        select from taskledger.tasks u where u.undo_of = t.id and taskledger._is_open_undo(u)))
      and not taskledger._is_open_undo(t)
    order by expires_at limit batch_size
    for update skip locked));
  get diagnostics removed = row_count;

  delete from taskledger.rate_buckets where id = any (array(
    select id from taskledger.rate_buckets
    where next_at < now() - interval '1 minute' and release_at is null
    limit batch_size for update skip locked));
  delete from taskledger.selections where id = any (array(
    select id from taskledger.selections where expires_at < now()
    order by expires_at limit 10 for update skip locked));
  return greatest(marked, removed, taskledger._remove_expired_keys(batch_size));
end $$;

comment on function taskledger._apply_retention(integer) is
  'Internal: marks expired tasks, and removes old ones.';

-- sql/functions/queue/sweep/lapse_counts.sql
-- A lapsed lease shows that its worker has died only if the worker could have renewed it, and after
-- an outage all leases have lapsed. So a lapse counts only if some worker has been connected for
-- long enough for the others to reconnect. With no such worker, nobody could take the task over
-- anyway.
create or replace function taskledger._lapse_counts(worker_id text) returns boolean
language plpgsql stable as $$
begin
  -- A worker that has just started is steady at once, and does not know if Postgres has just
  -- restarted.
  return pg_postmaster_start_time() < now() - interval '2 s'
    and exists (
      select from taskledger.workers w
      where w.steady_from <= now() and not taskledger._is_silent(w.alive_until, w.lease_ms))
    and not exists (select from taskledger.workers w where w.id = worker_id and w.steady_from > now());
end $$;

comment on function taskledger._lapse_counts is
  'Internal: whether this worker has had the chance to renew what has lapsed.';

-- sql/functions/queue/sweep/record_lapse.sql
-- Any task on a dead worker may have crashed it. If it held several, none of them loses its last
-- attempt. A task that keeps lapsing becomes a suspect, which runs alone. Returns whether the task
-- will be tried again.
create or replace function taskledger._record_lapse(id uuid, shared boolean, last_suspect integer)
returns boolean
language plpgsql as $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
  max_attempts integer := taskledger._max_attempts(task);
  last_attempt boolean := task.failures + 1 >= max_attempts;
  spared boolean := last_attempt and shared and max_attempts > 1;
  message text := format('The lease lapsed: %s crashed, froze or lost the database', task.worker);
begin
  update taskledger.tasks t
  set failures = t.failures + (not spared)::integer, lapses = t.lapses + 1, last_error = message,
    status_message = taskledger._attempt_failed(t, message),
    worker = null, lease_token = null, lease_until = null, updated_at = now(),
    -- If the worker survived this suspect and went on to another, it is a suspect no more.
    suspect = taskledger._strikes_left(t.id) <= 1 and not (t.suspect and t.lease_token < last_suspect),
    queued_at = t.created_at
  where t.id = task.id;
  if spared or not last_attempt then
    return true;
  end if;
  update taskledger.tasks t set status = 'failed', status_message = message where t.id = task.id;
  return false;
end $$;

comment on function taskledger._record_lapse is
  'Internal: queues a task whose lease has lapsed, or fails it.';

-- sql/functions/queue/sweep/recover_leases.sql
-- A dead worker's leases run out at different times. They are recovered together, when the last
-- has, so that each task knows whether it shared the lapse. `spared` names workers known to live.
create or replace function taskledger._recover_leases(batch_size integer, spared text[])
returns table (id uuid, tool text, attempt integer, retrying boolean)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  holder record;
begin
  perform taskledger._act_as('sweeper');
  for holder in
    select h.*, w.alive_until - taskledger._ms(w.lease_ms) as seen_at
    from (
      select t.worker, count(*) as held, min(t.lease_until) as first_lapse,
        max(t.lease_until) as last_lapse, max(t.lease_token) filter (where t.suspect) as last_suspect
      from taskledger.tasks t
      where t.worker is not null and t.worker <> all (spared)
      group by t.worker
    ) as h
    left join taskledger.workers w on w.id = h.worker
    where h.first_lapse < now()
  loop
    continue when not taskledger._lapse_counts(holder.worker);
    continue when holder.last_lapse >= now() and holder.seen_at <= holder.first_lapse;
    for id, tool, attempt in
      select t.id, t.tool, t.attempt from taskledger.tasks t
      where t.worker is not null and (t.worker = holder.worker) is true and t.lease_until < now()
      -- Never leave just one task for the next batch: it would seem to have been alone on its
      -- worker.
      limit batch_size + (holder.held = batch_size + 1)::integer
      for no key update skip locked
    loop
      retrying := taskledger._record_lapse(id, holder.held > 1, holder.last_suspect);
      return next;
    end loop;
  end loop;
  delete from taskledger.workers w where w.id in (
    select gone.id from taskledger.workers gone
    -- Without its row, a worker that comes back from a long outage would seem to be new.
    where gone.alive_until < now() - interval '1 hour' and taskledger._lapse_counts(gone.id)
    for update skip locked);
end $$;

comment on function taskledger._recover_leases(integer, text[]) is
  'Internal: takes tasks back from dead workers.';

-- sql/functions/queue/walk_lanes.sql
-- Starts after the lane that was served last, and wraps around to the highest owner's lanes.
create or replace function taskledger._walk_lanes(
  tool text, limits jsonb, top_owner text, last_owner text, last_key text, wanted integer,
  skip_locked boolean
)
returns table (
  owner text, key text, priority integer, queued_at timestamptz, turn integer, room integer,
  rooms jsonb, retry_ms float8
)
language plpgsql as $$
declare
  above_all constant text := top_owner || 'z';
  wrapped boolean := false;
  running jsonb;
  all_full boolean;
  moved boolean;
  rates text[];
  waiting jsonb[];
begin
  turn := 0;
  room := wanted;
  if limits is not null then
    if not taskledger._lock_limits(limits) then
      -- Another worker is counting under this limit. That takes about 5 ms, so ask again then.
      return query select null, null, priority, queued_at, 0, 0, rooms, 5::float8;
      return;
    end if;
    running := taskledger._count_running(tool, limits);
  end if;

  owner := coalesce(last_owner, above_all);
  key := coalesce(last_key, '');
  while turn < wanted and all_full is not true loop
    select * into owner, key, priority, queued_at
    from taskledger._next_lane(tool, owner, key, skip_locked);
    if owner is null then
      exit when wrapped or last_owner is null;
      select true, above_all, '' into wrapped, owner, key;
      continue;
    end if;
    exit when wrapped and (owner, key) < (last_owner, last_key);

    if limits is not null then
      moved := taskledger._rekey(tool, limits, owner, key);
    end if;
    if moved is not null then
      -- Rows that are locked stay where they are, until the next poll.
      select 0, case when moved then 0 end into room, retry_ms;
    elsif limits is not null then
      select least(wanted, min(r.room)), jsonb_object_agg(r.bucket, r.room),
        -- A concurrency slot is freed when a task ends, so there is no time at which to retry.
        case when bool_and(r.room > 0 or r.retry_ms is not null) then max(r.retry_ms) end,
        bool_or(r.room <= 0 and r.by is null),
        array_agg(r.bucket order by r.retry_ms desc nulls last) filter (where r.rule ? 'rate')
      into room, rooms, retry_ms, all_full, rates
      from taskledger._rooms(limits, running, owner, key) as r;

      if room > 0 and rates is not null then
        -- A new task must not pass those that were set aside.
        perform taskledger._release_held(rates);
      elsif retry_ms >= 1000 and not all_full and coalesce(cardinality(waiting), 0) < 500 then
        waiting := waiting || jsonb_build_object('owner', owner, 'key', key, 'bucket', rates[1],
          'until', clock_timestamp() + taskledger._ms(retry_ms));
      end if;
    end if;
    turn := turn + (room > 0)::integer;
    return next;
  end loop;

  if waiting is not null then
    perform taskledger._set_aside(tool, limits, to_jsonb(waiting));
  end if;
end $$;

comment on function taskledger._walk_lanes is
  'Internal: one tool''s lanes that have room, in turn.';

-- sql/functions/replay/commit_step.sql
-- COMMIT is sent together with this call, so that a worker that freezes keeps no task locked. So
-- it raises TL412 when the lease is lost or the step is stored already. Returns false for a
-- read-only transaction, whose value the caller stores afterwards. `settings` are _open_step's.
create or replace function taskledger._commit_step(
  id uuid, worker text, token integer, name text, value json, seq integer, settings json
) returns boolean
language plpgsql as $$
declare
  read_only boolean := pg_catalog.current_setting('transaction_read_only');
  durability text := pg_catalog.current_setting('synchronous_commit');
begin
  if read_only and pg_catalog.pg_current_xact_id_if_assigned() is not null then
    raise exception 'The transaction "%" became read only after it had written, so it cannot store its step. Use the option accessMode.', name
      using errcode = 'TL400';
  end if;

  -- Whatever the author has set must reach neither our statements nor the connection's next user.
  reset all;
  execute 'close all';
  discard temp;
  perform set_config(s.key, s.value, false) from json_each_text(settings) s
  where current_setting(s.key) <> s.value;
  perform set_config('synchronous_commit', durability, true), taskledger._act_as(worker);
  if read_only then
    return false;
  end if;

  if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    perform from taskledger.lease_copies c
    where c.task_id = id and taskledger._holds(c.worker, c.lease_token, _commit_step.worker, token)
    for share;
  else
    perform from taskledger.tasks t
    where t.id = _commit_step.id
      and taskledger._holds(t.worker, t.lease_token, _commit_step.worker, token)
    for no key update;
  end if;
  if found then
    insert into taskledger.task_steps (task_id, kind, name, state, value, seq, settled_at)
    values (id, 'step', name, 'done', value, seq, now())
    on conflict do nothing;
  end if;
  if not found then
    raise exception 'The lease is lost, or the step is stored already' using errcode = 'TL412';
  end if;
  return true;
end $$;

comment on function taskledger._commit_step(uuid, text, integer, text, json, integer, json) is
  'Internal: stores a step inside the author''s own transaction, under the fence.';

-- sql/functions/replay/copy_lease.sql
-- Above READ COMMITTED, a transaction cannot lock a row that has changed since it began, and each
-- renewal changes the task's. So it locks a copy of the lease, which changes only when the lease
-- ends. This is committed before that transaction begins. It raises TL412 if the lease is lost.
create or replace function taskledger._copy_lease(id uuid, worker text, token integer) returns void
language plpgsql as $$
begin
  if exists (
    select from taskledger.lease_copies c
    where c.task_id = id and taskledger._holds(c.worker, c.lease_token, _copy_lease.worker, token)
  ) then
    return;
  end if;
  update taskledger.tasks t set lease_copied = true
  where t.id = _copy_lease.id and taskledger._holds(t.worker, t.lease_token, _copy_lease.worker, token);
  if not found then
    raise exception 'The lease is lost' using errcode = 'TL412';
  end if;
  insert into taskledger.lease_copies as c (task_id, worker, lease_token) values (id, worker, token)
  on conflict (task_id) do update set worker = excluded.worker, lease_token = excluded.lease_token
  -- Two transactions of one attempt may get here together, and the first may have begun by now.
  where not taskledger._holds(c.worker, c.lease_token, excluded.worker, excluded.lease_token);
end $$;

comment on function taskledger._copy_lease is
  'Internal: copies a lease, for a transaction that reads from one snapshot.';

-- sql/functions/replay/count_edit.sql
create or replace function taskledger._count_edit(ids uuid[]) returns void
language plpgsql as $$
begin
  update taskledger.tasks t set edits = coalesce(t.edits, 0) + 1
  where t.id = any (ids) and t.finished_at is null;
end $$;

comment on function taskledger._count_edit is
  'Internal: makes workers replay these tasks, rather than continue a handler that is in memory.';

-- sql/functions/replay/divergence/end_divergence.sql
-- It waits for no lock, so a task whose row another transaction holds keeps its deadline.
create or replace function taskledger._give_time_back(id uuid) returns void
language plpgsql set jit = off set enable_seqscan = off as $$
declare
  ended taskledger.divergences;
  lost interval;
  held record;
begin
  delete from taskledger.divergences d where d.task_id = id returning * into ended;
  lost := now() - ended.since;
  for held in
    select t.id, t.parent_id, t.parent_step, h.deadline + lost as deadline
    from unnest(ended.held_ids, ended.deadlines) as h (id, deadline)
    join taskledger.tasks t on t.id = h.id
  loop
    update taskledger.tasks t set deadline_at = held.deadline
    where t.id = any (array(
      -- Another diverged child may have moved it further.
      select own.id from taskledger.tasks own
      where own.id = held.id and own.finished_at is null and own.deadline_at < held.deadline
      for no key update skip locked
    ) || array(
      -- The map's items that waited for their turn behind it. They can be many, so when several
      -- children of one map diverged together, only the first moves their deadlines.
      select c.id from taskledger.tasks c
      where (c.parent_id, c.parent_step) = (held.parent_id, held.parent_step)
        and c.waiting_for = 'turn' and c.deadline_at < held.deadline - lost / 2
      for no key update skip locked));
  end loop;
  insert into taskledger.follow_ups (task_id) select ended.root_id where ended.root_id is not null;
end $$;

comment on function taskledger._give_time_back is
  'Internal: ends a divergence, and moves the deadlines that it had stopped.';

-- The caller holds the task's row.
create or replace function taskledger._end_divergence(id uuid) returns void
language plpgsql as $$
begin
  perform taskledger._give_time_back(id);
  update taskledger.tasks t
  set queued_at = now(), waiting_for = null, updated_at = now(),
    status = shown.status, status_message = shown.message, asked_at = shown.asked_at
  from taskledger._status_from_questions(_end_divergence.id) as shown
  where t.id = _end_divergence.id;
end $$;

comment on function taskledger._end_divergence is
  'Internal: queues a diverged task.';

-- sql/functions/replay/divergence/pick_from_diverged.sql
-- They go straight to the worker whose code fits. In the queue, any worker could take them.
create or replace function taskledger._pick_from_diverged(
  ids uuid[], wanted integer, out picked tid[], out ready timestamptz[]
)
language plpgsql as $$
declare
  task record;
  taken uuid[];
begin
  for task in
    select t.id, t.tool, t.owner, t.arguments, taskledger._limits_of(p) as limits, d.held_ids
    from taskledger.divergences d
    join taskledger.tasks t on t.id = d.task_id
    left join taskledger.tools p on p.name = t.tool
    where d.task_id = any (ids) and p.paused is not true
  loop
    continue when not taskledger._has_room(task.tool, task.limits, task.owner, task.arguments);
    continue when (select count(*) from taskledger.tasks t where t.id = any (task.held_ids)) > (
      select count(*) from (
        select from taskledger.tasks t where t.id = any (task.held_ids) for no key update skip locked
      ) as locked);
    continue when not exists (select from taskledger.divergences d where d.task_id = task.id);

    perform taskledger._end_divergence(task.id);
    taken := taken || task.id;
    -- A limit is checked for one task at a time.
    exit when cardinality(taken) = wanted or task.limits is not null;
  end loop;
  select array_agg(t.ctid), array_agg(t.queued_at) into picked, ready
  from taskledger.tasks t where t.id = any (taken);
end $$;

comment on function taskledger._pick_from_diverged is
  'Internal: locks diverged tasks for a worker that has found its code to fit them.';

-- sql/functions/replay/divergence/proceed.sql
create or replace function taskledger.proceed(id uuid) returns boolean
language plpgsql as $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
begin
  if task.finished_at is not null and taskledger._is_open_undo(task) then
    update taskledger.tasks t set undo_closed = true where t.id = task.id;
    return true;
  elsif task.waiting_for is distinct from 'diverged' then
    return false;
  end if;
  update taskledger.task_steps s set optional = true
  where s.task_id = id and (s.call_seq is not null or (s.seq is not null and s.state <> 'again'))
    -- If the handler went on while parked (`strayed`), no entry was skipped.
    and not (select d.strayed from taskledger.divergences d where d.task_id = id);
  -- An undo goes on without the functions that it cannot find, and reports them.
  update taskledger.task_steps s set optional = true from taskledger.tasks t
  where t.id = proceed.id and s.task_id = t.undo_of and s.kind = 'began';
  perform taskledger._end_divergence(id), taskledger._hint('queued'), taskledger._hint('changed', id);
  return true;
end $$;

comment on function taskledger.proceed is
  'Lets a diverged task go on in the present code. New steps then run, even where the task had already been. It also gives up an undo that has failed. Returns false for any other task.';

-- sql/functions/replay/divergence/stop_diverged.sql
-- The caller holds the task's row. The deadlines of the tasks that wait for it stop with its own.
create or replace function taskledger._stop_diverged(id uuid, cause text, strayed boolean)
returns void
language plpgsql as $$
declare
  root uuid := (select t.root_id from taskledger.tasks t where t.id = _stop_diverged.id);
begin
  insert into taskledger.divergences (task_id, since, strayed, cause, root_id, held_ids, deadlines)
  select _stop_diverged.id, now(), strayed, cause, root, array_agg(w.id), array_agg(w.deadline_at)
  from taskledger._awaiting(_stop_diverged.id) w;
  insert into taskledger.follow_ups (task_id) select root where root is not null;

  update taskledger.tasks t
  set worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
    wake_at = null, waiting_for = 'diverged', clock_stopped_at = null,
    deadline_credit = t.deadline_credit + coalesce(date_part('epoch', now() - t.clock_stopped_at), 0),
    status = shown.status, status_message = shown.message, asked_at = shown.asked_at
  from taskledger._status_from_questions(_stop_diverged.id) as shown
  where t.id = _stop_diverged.id;
end $$;

comment on function taskledger._stop_diverged is
  'Internal: puts a task in the phase diverged.';

-- Returns false if the lease is lost or the row is locked.
create or replace function taskledger._diverge(id uuid, worker text, token integer, cause text)
returns boolean
language plpgsql as $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  end if;
  perform taskledger._stop_diverged(id, cause, false);
  return true;
end $$;

comment on function taskledger._diverge is
  'Internal: stops a task whose replay does not fit its journal.';

-- Returns false if one of its waits has ended first, and null if the row is locked.
create or replace function taskledger._diverge_parked(id uuid, runs integer, worker text, cause text)
returns boolean
language plpgsql as $$
declare
  parked boolean;
begin
  perform taskledger._act_as(worker);
  select t.runs = _diverge_parked.runs and t.waiting_for is not null into parked
  from taskledger.tasks t where t.id = _diverge_parked.id
  for no key update skip locked;
  if not found then
    return case when not exists (select from taskledger.tasks t where t.id = _diverge_parked.id)
      then false end;
  elsif parked then
    perform taskledger._stop_diverged(id, cause, true);
  end if;
  return parked;
end $$;

comment on function taskledger._diverge_parked is
  'Internal: stops a parked task whose handler has gone on without it.';

-- sql/functions/replay/locks_own_task.sql
-- Postgres does not list row locks. So this asks whether the row is locked, and whether the step's
-- transaction has locked any row of the table.
create or replace function taskledger._locks_own_task(id uuid, worker text, token integer, name text)
returns boolean
language plpgsql as $$
begin
  return exists (
      select from pg_locks step join pg_locks other using (pid, database)
      where step.locktype = 'advisory' and step.granted
        and (step.classid::bigint << 32 | step.objid::bigint) = taskledger._step_lock(id, name)
        and other.relation = 'taskledger.tasks'::regclass and other.mode <> 'AccessShareLock')
    and not exists (select from taskledger._lock_held(id, worker, token))
    and taskledger._lost_leases(worker, array[id], array[token]) = '{}';
end $$;

comment on function taskledger._locks_own_task is
  'Internal: whether a step''s open transaction keeps its task''s lease from being renewed.';

-- sql/functions/replay/open_step.sql
-- An earlier attempt's transaction for this step can never commit, but its locks would block this
-- one for as long as its worker is frozen. Returns null if this attempt's own lease is lost, and
-- otherwise the settings for _commit_step to restore. A pooler makes those with SET, so RESET ALL
-- would lose them.
create or replace function taskledger._open_step(id uuid, worker text, token integer, name text)
returns json
language plpgsql as $$
declare
  key bigint := taskledger._step_lock(id, name);
begin
  -- Raised here, so that any later refusal to write is known to come from the author's READ ONLY.
  if pg_is_in_recovery() or current_setting('default_transaction_read_only')::boolean then
    raise exception 'The database is read-only' using errcode = 'read_only_sql_transaction';
  end if;
  if not pg_try_advisory_xact_lock(key) then
    if taskledger._lost_leases(worker, array[id], array[token]) <> '{}' then
      return null;
    end if;
    perform pg_terminate_backend(l.pid) from pg_locks l join pg_stat_activity a using (pid)
    where l.locktype = 'advisory' and l.granted and (l.classid::bigint << 32 | l.objid::bigint) = key
      and a.usename = session_user and a.datname = current_database();
    perform pg_advisory_xact_lock(key);
  end if;
  perform set_config('taskledger.own_task', id::text, true);
  return json_build_object('lock', key::text, 'user', quote_literal(session_user), 'settings', json_build_object(
    'application_name', current_setting('application_name'),
    'client_encoding', current_setting('client_encoding'),
    'DateStyle', current_setting('DateStyle'),
    'search_path', current_setting('search_path'),
    'standard_conforming_strings', current_setting('standard_conforming_strings')));
end $$;

comment on function taskledger._open_step is
  'Internal: ends a transaction that an earlier attempt left open for the same step.';

-- sql/functions/replay/open_waits.sql
create or replace function taskledger._open_waits(id uuid, waits json) returns void
language plpgsql as $$
declare
  root uuid := (select t.root_id from taskledger.tasks t where t.id = _open_waits.id);
  opened record;
begin
  for opened in
    insert into taskledger.task_steps as s
      (task_id, kind, name, state, message, request, wake_at, approvers, root_id, call_seq, key, keyed_at)
    select id, w.kind, w.name, 'waiting', w.message, w.request::json, now() + taskledger._ms(w.ms),
      w.approvers, case w.kind when 'question' then root end, w."callSeq",
      w.key, case when w.key is not null then now() end
    from json_to_recordset(waits) as w (
      kind text, name text, message text, request text, ms float8, approvers text, "callSeq" integer,
      key text)
    -- An answer that the owner gave up front does not count as an approval, so ask again.
    on conflict (task_id, kind, name) do update
    set state = 'waiting', value = null, settled_at = null, settled_by = null,
      message = excluded.message, request = excluded.request, wake_at = excluded.wake_at,
      approvers = excluded.approvers, call_seq = excluded.call_seq
    where excluded.approvers is not null and s.approvers is null
    returning s.name, s.key
  loop
    continue when opened.key is null;
    -- The signal may commit before this wait does, and then its own check finds no wait.
    if not taskledger._take_key(id, opened.name) then
      insert into taskledger.key_checks (key, awaited) values (opened.key, true);
    end if;
  end loop;
end $$;

comment on function taskledger._open_waits is
  'Internal: records the waits that a handler has begun.';

-- sql/functions/replay/park_on.sql
-- Whatever parks or wakes a task holds the lock on its row, so neither can miss the other.
create or replace function taskledger._park_on(id uuid, kinds text[], names text[]) returns void
language plpgsql as $$
declare
  pending record;
  shown record;
begin
  -- A question that the handler has stopped asking would keep the task input_required for good.
  delete from taskledger.task_steps s
  where s.task_id = id and s.kind = 'question' and s.state = 'waiting' and s.name <> all (names);

  select
    min(w.wake_at) as wake_at,
    -- Children have deadlines of their own, so they too are a wait that ends.
    bool_or(w.kind = 'children' or (w.kind <> 'failure' and w.wake_at is not null)) as stops_clock,
    case
      when bool_or(w.kind = 'question') then 'answer'
      when bool_or(w.kind = 'signal') then 'signal'
      when bool_or(w.kind = 'message') then 'message'
      when bool_or(w.kind = 'children') then 'children'
      when bool_or(w.kind = 'failure') then 'backoff'
      else 'sleep'
    end as waiting_for,
    string_agg(w.message, ' | ' order by w.n) filter (where w.n <= 10) as message
  into pending
  from taskledger._waits(id, kinds, names) w;
  select * into shown from taskledger._status_from_questions(id);

  update taskledger.tasks t
  set worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
    status = shown.status, asked_at = shown.asked_at,
    status_message = coalesce(shown.message, case
      -- Progress from this run says more than the name of a sleep.
      when pending.waiting_for in ('sleep', 'children') and t.progress_at = t.updated_at
        and t.status = 'working' and t.asked_at is null then t.status_message
      else pending.message
    end),
    clock_stopped_at = case when t.deadline_credit is not null and pending.stops_clock then now() end,
    wake_at = pending.wake_at,
    waiting_for = pending.waiting_for
  where t.id = _park_on.id;
end $$;

comment on function taskledger._park_on is
  'Internal: frees a task from its worker until one of its waits ends.';

-- sql/functions/replay/put_in_order.sql
-- A message is taken only if no other wait settled before it, and only one at a time. The first
-- outcome may decide a race, and a receive that loses must not consume a message.
create or replace function taskledger._put_in_order(
  id uuid, kinds text[], names text[], next_seq integer
) returns void
language plpgsql as $$
declare
  receiver record;
  received_at timestamptz := 'infinity';
begin
  if 'message' = any (kinds) then
    select w.name, m.id as message_id, greatest(m.sent_at, w.created_at) as at into receiver
    from taskledger._waits(id, kinds, names) w,
      (select * from taskledger.task_messages m
        where m.task_id = _put_in_order.id order by m.id limit 1) as m
    where w.kind = 'message' and w.state = 'waiting'
    order by w.n limit 1;
    received_at := coalesce(receiver.at, received_at);
  end if;

  update taskledger.task_steps s set seq = next_seq + settled.place - 1,
    optional = false, call_seq = least(s.call_seq, next_seq)
  from (
    select w.kind, w.name, row_number() over (order by least(w.settled_at, w.wake_at), w.n) as place
    from taskledger._waits(id, kinds, names) w
    where w.state in ('done', 'timed_out') and w.seq is null
      and least(w.settled_at, w.wake_at) <= received_at
  ) as settled
  where (s.task_id, s.kind, s.name) = (id, settled.kind, settled.name);

  if not found and received_at < 'infinity' then
    with taken as (
      delete from taskledger.task_messages m
      where (m.task_id, m.id) = (_put_in_order.id, receiver.message_id)
      returning m.value
    )
    update taskledger.task_steps s
    set state = 'done', value = taken.value, settled_at = now(), seq = next_seq,
      optional = false, call_seq = least(s.call_seq, next_seq)
    from taken
    where (s.task_id, s.kind, s.name) = (_put_in_order.id, 'message', receiver.name);
  end if;
end $$;

comment on function taskledger._put_in_order is
  'Internal: gives settled waits their places, by when they settled.';

-- sql/functions/replay/remove_lease_copy.sql
-- The delete waits for a transaction that is committing under the copy, and stops any later one.
create or replace function taskledger._remove_lease_copy() returns trigger
language plpgsql as $$
begin
  if not taskledger._holds(new.worker, new.lease_token, old.worker, old.lease_token) then
    delete from taskledger.lease_copies where task_id = old.id;
  end if;
  return null;
end $$;

comment on function taskledger._remove_lease_copy is
  'Internal: removes the copy of a lease that has ended, however it ended.';

create or replace trigger remove_lease_copy after update or delete on taskledger.tasks
for each row when (old.lease_copied and old.worker is not null)
execute function taskledger._remove_lease_copy();

-- sql/functions/replay/resume/copy_journal.sql
-- Leaves out the failures that no call followed, and with `from_step`, that call and all after it.
create or replace function taskledger._copy_journal(from_id uuid, to_id uuid, from_step text default null)
returns void
language plpgsql as $$
declare
  dropped text[] := '{}';
  dropped_steps text[] := '{}';
  dropped_children text[] := '{}';
  -- A resumed parent may pass its own new id. An approval then counts as a plain answer, and so the
  -- approvers are asked again.
  same_call boolean := (
    select count(distinct taskledger.readable(arguments)) = 1 from taskledger.tasks
    where id in (from_id, to_id));
  source taskledger.tasks := (select t from taskledger.tasks t where t.id = from_id);
begin
  if from_step is not null then
    select array_agg(kind || ' ' || name),
      coalesce(array_agg(name) filter (where kind = 'step'), '{}'),
      coalesce(array_agg(name) filter (where kind = 'children' and afresh), '{}')
    into dropped, dropped_steps, dropped_children
    from taskledger._entries_from(from_id, from_step) e
    -- Of an undo, only the calls of a function that has failed run again.
    where source.undo_of is null or exists (
      select from taskledger.task_steps f
      where f.task_id = from_id and f.kind = 'failure' and f.state = 'done'
        and starts_with(from_step, f.name || ':') and starts_with(e.name, f.name || ':'));
    if dropped is null then
      raise exception '"%" is no call of an undo that has failed', from_step using errcode = 'TL400';
    end if;
  end if;

  insert into taskledger.task_steps (
    task_id, kind, name, state, message, request, value, created_at, wake_at, settled_at, seq,
    tries, settled_by, approvers, call_seq, optional, inside, next_calls, namesakes, key, keyed_at,
    started_at, later_tries
  )
  select to_id, kind, name, state, message, request, value, created_at, wake_at, settled_at, seq,
    tries, settled_by, case when same_call then approvers end, call_seq, optional, inside,
    next_calls, namesakes, key, keyed_at, started_at, later_tries
  from taskledger.task_steps
  where task_id = from_id
    and (taskledger._is_kept(state, blamed, next_calls) or (kind = 'sleep' and from_step is null))
    -- The handler never saw the outcome of such children, so it cannot have branched on it.
    and not (kind = 'children' and seq is null and request ->> 'mode' <> 'start')
    and kind || ' ' || name not in (select unnest(dropped))
    and kind not in ('began', 'tail') and (kind <> 'unheard' or key is not null)
    -- Undos do not depend on each other, so each that failed is tried again.
    and (source.undo_of is null or next_calls is null);

  -- If the new task fails, it must not take back what a task that succeeded has done.
  insert into taskledger.task_steps (task_id, kind, name, state)
  select to_id, 'final', name, 'done' from taskledger.task_steps
  where task_id = to_id and kind in ('step', 'failure', 'children')
    and source.status = 'completed' and not source.is_error
  on conflict do nothing;

  insert into taskledger.task_steps (task_id, kind, name, state, value)
  select to_id, 'repeat', unnest(dropped_steps), 'done', to_json(to_id)
  on conflict (task_id, kind, name) do update set value = excluded.value;

  insert into taskledger.task_messages (task_id, sent_at, value)
  select to_id, sent_at, value from taskledger.task_messages where task_id = from_id order by id;
  if source.has_messages then
    update taskledger.tasks set has_messages = true where id = to_id;
    -- A message that a resume from a step has dropped may be sent again.
    insert into taskledger.message_keys (task_id, key, value_hash)
    select to_id, key, value_hash from taskledger.message_keys
    where task_id = from_id and (from_step is null or value_hash in (
      select taskledger._message_hash(value) from taskledger.task_messages where task_id = to_id
      union all
      select taskledger._message_hash(value) from taskledger.task_steps
      where task_id = to_id and kind = 'message' and state = 'done'));
  end if;

  perform taskledger._copy_files(from_id, to_id, dropped_steps);
  perform taskledger._move_callbacks(from_id, to_id, dropped);

  if source.has_children then
    perform taskledger._cancel_children(from_id, null, wait => true);
    insert into taskledger.child_outcomes (
      task_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
      had_journal
    )
    select to_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
      had_journal
    from taskledger.child_outcomes
    where task_id = from_id and (from_step is null or name in (
      select s.name from taskledger.task_steps s
      where s.task_id = from_id and s.kind = 'children'
        and s.name not in (select unnest(dropped_children))));
    update taskledger.tasks set has_children = true where id = to_id;
  end if;
end $$;

comment on function taskledger._copy_journal(uuid, uuid, text) is
  'Internal: gives a resumed task what the task before it had stored.';

-- sql/functions/replay/resume/entries_from.sql
-- A call that ran at the same time as `from_step` does not depend on it, and is kept if it
-- succeeded. If it failed, it is listed with `afresh` false, so that it is handled as in any
-- resume.
create or replace function taskledger._entries_from(id uuid, from_step text)
returns table (kind text, name text, afresh boolean)
language plpgsql stable as $$
#variable_conflict use_column
declare
  target taskledger.task_steps;
  cut integer;
  last_kept_at timestamptz;
begin
  select * into target from taskledger.task_steps s
  where s.task_id = id and s.name in (from_step, 'file:' || from_step)
    and s.kind not in ('patch', 'defaults', 'late', 'repeat', 'began', 'final', 'unheard', 'tail')
  order by s.name <> from_step, s.kind = 'failure' limit 1;
  if not found then
    raise exception 'Task % has no step or wait named "%"', id, from_step using errcode = 'TL400';
  end if;
  perform taskledger._raise_refusal(taskledger._from_refusal(from_step, target.inside), 'TL400');
  cut := coalesce(target.seq, target.call_seq, 2147483647);
  last_kept_at := (
    select max(greatest(s.created_at, s.settled_at)) from taskledger.task_steps s
    where s.task_id = id and s.seq < cut);

  return query
  with outermost as (
    select s.kind, s.name from taskledger.task_steps s
    where s.task_id = id and s.inside is null and s.kind not in ('defaults', 'repeat', 'final') and case
      when s.name = target.name and s.kind not in ('patch', 'late') then true
      when s.seq is not null then s.seq >= cut and coalesce(s.call_seq, s.seq) > cut
      when s.call_seq < 2147483647 then s.call_seq > cut
      -- Early signals, and steps that earlier releases stored with no seq, can only be ordered by
      -- time.
      when s.kind = 'step' and target.seq is not null then coalesce(s.created_at > last_kept_at, true)
      else s.created_at > target.created_at
    end
  )
  select *, true from outermost
  union all
  select s.kind, s.name, true from taskledger.task_steps s
  where s.task_id = id and s.inside in (select o.name from outermost o)
  union all
  select s.kind, s.name, false from taskledger.task_steps s
  where s.task_id = id and s.seq > cut and s.call_seq <= cut and s.next_calls is not null;
end $$;

comment on function taskledger._entries_from is
  'Internal: the entries of one call, and of all that came after it.';

-- sql/functions/replay/resume/is_kept.sql
create or replace function taskledger._is_kept(state text, blamed boolean, next_calls text[])
returns boolean
language sql immutable
return state in ('done', 'timed_out') and (not blamed or next_calls is not null);

comment on function taskledger._is_kept is
  'Internal: whether an entry''s outcome stands, so that a resume does not make its call again.';

-- sql/functions/replay/resume/resume_refusal.sql
create or replace function taskledger._resume_refusal(id uuid) returns text
language plpgsql stable
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off as $$
declare
  refusal text;
begin
  select case when taskledger._is_undone(t) then
    'The task cannot be resumed, since its steps are undone. Retry it from the start.' end
  into refusal
  from taskledger.tasks t where t.id = _resume_refusal.id and (t.undo_of is not null or taskledger._is_undone(t));
  if found then
    return refusal;
  end if;

  select format(
    'The task cannot be resumed: its failure in "%s" was followed by "%s", which a resume would not take back. Resume it from a step, to run that step and all after it again, or retry it from the start.',
    s.name, array_to_string(s.next_calls, '", "'))
  into refusal
  from taskledger.task_steps s
  where s.task_id = id and s.blamed and s.next_calls is not null
  limit 1;
  if found then
    return refusal;
  end if;

  select format(
    'The task cannot be resumed, since the task %s that called it %s. To run it even so, resume it from a step, or retry it.',
    w.parent_id, reason)
  into refusal
  from taskledger._awaiting(id) w
  left join lateral (
    select * from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (w.parent_id, 'children', w.parent_step) offset 0
  ) as s on true
  cross join lateral (
    select t.status, t.is_error, t.parent_step, taskledger._is_undone(t) as is_undone
    from taskledger.tasks t where t.id = w.parent_id offset 0
  ) as parent
  cross join lateral (
    select case
      when parent.is_undone then 'is undone'
      when s.next_calls is not null
        then format('has gone on from its failure with "%s"', array_to_string(s.next_calls, '", "'))
      when s.name is null then 'has stopped waiting for it'
      when parent.status = 'completed' and not parent.is_error and parent.parent_step is not null
        then 'has completed without it, and has told its own parent'
      when s.state = 'waiting' and s.request ->> 'mode' = 'settled'
        and parent.status in ('working', 'input_required')
        then 'is still running, and will be told of its failure'
      when (select true from taskledger.tasks r
        where r.retry_of = w.parent_id and (r.origin_id is null or r.from_step is not null) limit 1)
        then 'has been started again'
    end
  ) as why (reason)
  where w.parent_step is not null and reason is not null
  limit 1;
  return refusal;
end $$;

comment on function taskledger._resume_refusal is
  'Internal: why a task cannot be resumed where it failed, or null if it can.';

-- sql/functions/replay/step_lock.sql
create or replace function taskledger._step_lock(id uuid, name text) returns bigint
language sql stable
return hashtextextended('taskledger step ' || id || name, 0);

comment on function taskledger._step_lock is
  'Internal: the key of the advisory lock that a step''s open transaction holds.';

-- sql/functions/replay/time_out.sql
create or replace function taskledger._time_out(id uuid, kind text, name text) returns void
language plpgsql as $$
begin
  -- A signal that was sent in time counts, though no worker had delivered it yet.
  if kind = 'signal' and taskledger._take_key(id, name) then
    return;
  end if;
  update taskledger.task_steps s
  set settled_at = now(),
    state = case s.kind when 'sleep' then 'done' when 'failure' then 'again' else 'timed_out' end
  where (s.task_id, s.kind, s.name) = (id, _time_out.kind, _time_out.name)
    -- A message that came in time is still to be received.
    and not (s.kind = 'message' and exists (
      select from taskledger.task_messages m
      where m.task_id = _time_out.id and m.sent_at <= s.wake_at));
end $$;

comment on function taskledger._time_out is
  'Internal: ends a wait whose time has come.';

-- sql/functions/replay/wait.sql
-- `kinds` and `names` are all the open waits, and `opened` describes the new ones. Those that have
-- settled get a `seq`, from next_seq on. Returns {settled, parked, nextMs}, or null if the lease is
-- lost or the row is locked.
create or replace function taskledger._wait(
  id uuid, worker text, token integer, kinds text[], names text[], opened json, withdrawn json,
  next_seq integer, park boolean
) returns json
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  settled json;
  pending record;
begin
  if not taskledger._lock_lease(id, worker, token) then
    return null;
  end if;
  if json_array_length(withdrawn) > 0 then
    perform taskledger._withdraw(id, withdrawn);
  end if;
  for pending in
    select s.* from unnest(kinds, names) as w (kind, name)
    cross join lateral (
      select s.kind, s.name, s.wake_at from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (id, w.kind, w.name) and s.state = 'waiting'
        and (s.wake_at <= now() or s.key is not null)
      offset 0
    ) as s
  loop
    if pending.wake_at <= now() then
      perform taskledger._time_out(id, pending.kind, pending.name);
    else
      -- No other wait may be put before a signal that was sent earlier, and is not yet delivered.
      perform taskledger._take_key(id, pending.name);
    end if;
  end loop;
  -- A write of no rows still costs as much as several reads, for its triggers.
  if json_array_length(opened) > 0 then
    perform taskledger._open_waits(id, opened);
  end if;

  -- If some have a seq already, the reply to an earlier call was lost.
  if (
    select bool_or(w.state <> 'waiting' or w.kind = 'message') and bool_or(w.seq >= next_seq) is not true
    from taskledger._waits(id, kinds, names) w
  ) then
    perform taskledger._put_in_order(id, kinds, names, next_seq);
  end if;
  select json_agg(e order by e.seq) into settled
  from taskledger._waits(id, kinds, names) w
  cross join lateral taskledger._entry(id, w.kind, w.name) e
  where w.seq >= next_seq or w.state = 'again';

  park := park and settled is null;
  if park then
    -- The present code has called these, so later runs must too.
    update taskledger.task_steps s set optional = false, call_seq = least(s.call_seq, next_seq)
    from unnest(kinds, names) as w (kind, name)
    where (s.task_id, s.kind, s.name) = (id, w.kind, w.name) and s.optional;
    perform taskledger._park_on(id, kinds, names);
  elsif 'question' = any (kinds) or json_array_length(withdrawn) > 0 then
    perform taskledger._show_questions(id);
  end if;
  return json_build_object('settled', coalesce(settled, '[]'), 'parked', park, 'nextMs', (
    select date_part('epoch', min(w.wake_at) - clock_timestamp()) * 1000
    from taskledger._waits(id, kinds, names) w where w.state = 'waiting'));
end $$;

comment on function taskledger._wait is
  'Internal: opens a run''s waits, and returns those that have settled or parks the task.';

-- sql/functions/replay/wake.sql
-- A task stays input_required, even while it replays, until its last question is settled.
create or replace function taskledger._wake(id uuid) returns void
language plpgsql as $$
begin
  update taskledger.tasks t
  set status = shown.status, status_message = shown.message, asked_at = shown.asked_at,
    queued_at = now(), wake_at = null, waiting_for = null, updated_at = now(),
    deadline_credit = t.deadline_credit + coalesce(date_part('epoch', now() - t.clock_stopped_at), 0),
    clock_stopped_at = null
  from taskledger._status_from_questions(_wake.id) as shown
  where t.id = _wake.id and t.waiting_for not in ('outside', 'turn', 'diverged', 'earlier')
    and (t.waiting_for <> 'retry_after' or t.wake_at <= now());
  if found then
    return;
  end if;

  -- A start time or a backoff is over only when it is due.
  update taskledger.tasks t set queued_at = now(), wake_at = null, updated_at = now()
  where t.id = _wake.id and t.waiting_for is null and t.wake_at <= now();
  perform taskledger._show_questions(t.id) from taskledger.tasks t
  where t.id = _wake.id and t.waiting_for is distinct from 'outside';
end $$;

comment on function taskledger._wake is
  'Internal: queues a parked task again.';

-- sql/functions/replay/wake_timers.sql
-- `next_ms` is the time until the next timer is due. `any_queued` says that there may be a task to claim.
create or replace function taskledger._wake_timers(
  actor text, out woken uuid[], out any_queued boolean, out next_ms float8, out any_diverged boolean
)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  delivered record;
  has_backlog boolean;
  parents uuid[];
  next_release timestamptz;
begin
  perform taskledger._act_as(actor);
  parents := array(select distinct f.task_id from taskledger.follow_ups f limit 500);
  perform taskledger._follow_up(parents);
  any_queued := cardinality(parents) > 0;
  has_backlog := taskledger._cancels_left() = 0;
  if has_backlog then
    -- Cancel running tasks ahead of the backlog, so that their handlers stop.
    perform taskledger._cancel_abandoned(array(
      select t.id from taskledger.tasks t
      where t.worker is not null and t.root_id is not null
        and taskledger._is_abandoned(t.parent_id, t.parent_step)
      for no key update skip locked));
  end if;

  woken := array(
    select t.id from taskledger.tasks t
    where t.wake_at <= now()
    order by t.wake_at
    limit 500
    for no key update skip locked);

  if cardinality(woken) > 0 then
    perform taskledger._time_out(s.task_id, s.kind, s.name) from taskledger.task_steps s
    where s.task_id = any (woken) and s.state = 'waiting' and s.wake_at <= now();
    perform taskledger._wake(id) from unnest(woken) as id;
  end if;

  select extract(epoch from min(t.wake_at) - clock_timestamp()) * 1000 into next_ms
  from taskledger.tasks t
  where t.wake_at > case when cardinality(woken) = 500 then '-infinity' else now() end;

  select min(b.release_at) into next_release from taskledger.rate_buckets b;
  if next_release > now() then
    next_ms := least(next_ms, extract(epoch from next_release - clock_timestamp()) * 1000);
  elsif next_release is not null and taskledger._release_held(array(
    select b.id from taskledger.rate_buckets b where b.release_at <= now()
    order by b.release_at limit 500))
  then
    any_queued := true;
    next_ms := 0;
  end if;

  if (select c.id from taskledger.key_checks c order by c.awaited, c.id limit 1) is not null then
    delivered := taskledger._deliver_keys();
    woken := woken || delivered.woken;
    next_ms := case when delivered.more then 0 else next_ms end;
  end if;
  any_queued := any_queued or cardinality(woken) > 0;
  next_ms := case when has_backlog then 0 else next_ms end;
  -- The ORDER BY makes the planner use the index.
  any_diverged := (select d.task_id from taskledger.divergences d order by d.task_id limit 1) is not null;
end $$;

comment on function taskledger._wake_timers is
  'Internal: wakes the tasks whose time has come, or whose key has its signal.';

-- sql/functions/replay/withdraw.sql
create or replace function taskledger._withdraw(id uuid, waits json) returns void
language plpgsql as $$
declare
  wait record;
  wait_key text;
begin
  for wait in select * from json_to_recordset(waits) as w (kind text, name text) loop
    delete from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (id, wait.kind, wait.name) and s.state = 'waiting'
    returning s.key into wait_key;
    if found and wait.kind = 'children' then
      perform taskledger._cancel_children(id, wait.name);
    elsif wait_key is not null then
      -- So that erasing the task still finds the signal that is kept for this key.
      insert into taskledger.task_steps (task_id, kind, name, state, key)
      values (id, 'unheard', wait.name, 'done', wait_key) on conflict do nothing;
    end if;
  end loop;
end $$;

comment on function taskledger._withdraw is
  'Internal: closes the waits that have lost a ctx.race.';

-- sql/functions/replay/write_journals.sql
-- Each array position is one entry, with its lease. Returns the positions that were stored. An
-- entry is sent again when a reply is lost, and then a step keeps its first value.
create or replace function taskledger._write_journals(
  worker_id text, ids uuid[], tokens integer[], kinds text[], names text[], seqs integer[],
  contents text[], failures text[]
) returns integer[]
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  saved integer[];
begin
  perform taskledger._act_as(worker_id);
  with held as materialized (
    select e.*, e.failure::jsonb as how
    from unnest(ids, tokens, kinds, names, seqs, contents, failures)
        with ordinality as e (id, token, kind, name, seq, content, failure, n),
      taskledger._lock_held(e.id, worker_id, e.token)
  ),
  written as (
    insert into taskledger.task_steps as s (
      task_id, kind, name, seq, value, state, tries, blamed, message, wake_at, settled_at,
      call_seq, inside, next_calls, namesakes, input_tokens, output_tokens, started_at, thrown_in
    )
    select id, kind, name, seq, content::json, coalesce(how ->> 'state', 'done'),
      (how ->> 'tries')::integer, how ->> 'blamed' is not null, how ->> 'message',
      now() + taskledger._ms(coalesce((how ->> 'afterMs')::float8, case when how ? 'backoffMs' then
        taskledger._backoff_ms((how ->> 'backoffMs')::float8, (how ->> 'tries')::integer - 1) end)),
      now(), (how ->> 'callSeq')::integer, how ->> 'inside',
      case when how ? 'nextCalls' then array(select jsonb_array_elements_text(how -> 'nextCalls')) end,
      case when how ? 'namesakes' then array(select jsonb_array_elements_text(how -> 'namesakes')) end,
      (how ->> 'inputTokens')::bigint, (how ->> 'outputTokens')::bigint,
      now() - taskledger._ms((how ->> 'startedMsAgo')::float8),
      case when how ? 'thrown' then (select t.runs from taskledger.tasks t where t.id = held.id) end
    from held
    on conflict (task_id, kind, name) do update
    -- After an outage a worker resends a value with no seq, though its first write may have
    -- committed.
    set seq = case s.kind when 'step' then coalesce(excluded.seq, s.seq) else excluded.seq end,
      state = excluded.state, blamed = excluded.blamed,
      tries = coalesce(excluded.tries, s.tries), message = coalesce(excluded.message, s.message),
      wake_at = excluded.wake_at, inside = excluded.inside,
      call_seq = case when excluded.state <> 'again' then coalesce(excluded.call_seq, s.call_seq) end,
      next_calls = excluded.next_calls, namesakes = excluded.namesakes,
      thrown_in = coalesce(excluded.thrown_in, s.thrown_in),
      later_tries = case when s.kind = 'failure'
          and excluded.started_at > coalesce(s.later_tries[cardinality(s.later_tries)], s.created_at)
        then s.later_tries[cardinality(s.later_tries) - 97:] || array[excluded.started_at, now()]
        else s.later_tries end,
      optional = s.optional and s.state = 'done' and s.seq is not distinct from excluded.seq,
      value = case s.kind when 'failure' then coalesce(excluded.value, s.value) else s.value end
  )
  select coalesce(array_agg(n), '{}') into saved from held;
  if 'began' = any (kinds) then
    update taskledger.tasks t set has_undo = true
    where t.has_undo is null
      and t.id = any (array(select ids[n] from unnest(saved) as n where kinds[n] = 'began'));
  end if;
  return saved;
end $$;

comment on function taskledger._write_journals is
  'Internal: stores steps and failures, with their places in the order.';

-- sql/functions/rules/awaited_tools.sql
create or replace function taskledger._why_no_child(name text, tool text) returns text
language plpgsql stable as $$
declare
  hider text := (
    select min(h.server) from taskledger.hidden_tools h join taskledger._server_rules using (server)
    where h.name = tool);
begin
  if hider is not null then
    return format('%s is refused: the rules of the server "%s" hide %s. To keep it for handlers, write "internal" in place of "hide".',
      name, hider, tool);
  elsif exists (select from taskledger._awaited_servers s where starts_with(tool, s.prefix)) then
    return null;
  end if;
  return format('%s names the tool "%s", which no worker runs. Define it with defineTask and a handler, and export it from the tools folder. If it belongs to another MCP server, see that a process has that server, that someone has connected to it if it needs that, and that the tool is not inline.',
    name, tool);
end $$;

comment on function taskledger._why_no_child is
  'Internal: why a tool that no worker runs cannot be a child, or null if a server may yet bring it.';

create or replace function taskledger._settle_awaited_tools() returns void
language plpgsql as $$
declare
  awaited text;
  refusal text;
begin
  -- A row is locked while a child of its tool is being made.
  for awaited in select name from taskledger.awaited_tools for update skip locked loop
    if not exists (select from taskledger.tools where name = awaited and runs_on_worker) then
      refusal := taskledger._why_no_child('The call', awaited);
      continue when refusal is null;
      perform taskledger.fail(t.id, refusal) from taskledger.tasks t
      where t.tool = awaited and t.parent_id is not null and t.finished_at is null and t.worker is null;
    end if;
    delete from taskledger.awaited_tools where name = awaited;
  end loop;
end $$;

comment on function taskledger._settle_awaited_tools is
  'Internal: fails the children that waited for a tool, once no server can bring it.';

-- sql/functions/rules/call_record.sql
-- Going back through earlier tasks, `resumed` turns false at the first plain retry. A parent that
-- runs its call again gets a new child, so the same call in the parent's earlier tasks counts too,
-- and so on up the tree.
create or replace function taskledger._earlier_starts_of(task taskledger.tasks)
returns table (id uuid, resumed boolean)
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  if task.retry_of is null and task.parent_step is null then
    return query select task.id, true;
    return;
  end if;
  return query
  with recursive chain (id, resumed) as (
    values (task.id, true)
    union all
    select t.retry_of, c.resumed and t.origin_id is not null
    from chain c cross join lateral (
      select * from taskledger.tasks t where t.id = c.id and t.retry_of is not null offset 0) as t
  )
  select c.id, c.resumed from chain c
  union
  select twin.id, c.resumed
  from taskledger._earlier_starts_of((select p from taskledger.tasks p where p.id = task.parent_id)) c
  cross join lateral (
    select t.id from taskledger.tasks t
    where (t.parent_id, t.parent_step, t.parent_index) = (c.id, task.parent_step, task.parent_index)
      and t.tool = task.tool and t.arguments::text = task.arguments::text offset 0) as twin
  where c.id <> task.parent_id;
end $$;

comment on function taskledger._earlier_starts_of is
  'Internal: a task, and the earlier tasks that made the same call.';

-- It reads the earlier tasks too, since a resume from a step leaves entries out of the journal.
create or replace function taskledger._call_record(task_id uuid) returns json
language plpgsql stable set enable_seqscan = off set jit = off as $$
declare
  task taskledger.tasks := (select t from taskledger.tasks t where t.id = task_id);
begin
  return (
    with calls as materialized (select * from taskledger._earlier_starts_of(task)),
    entries as materialized (
      select c.resumed, s.* from calls c cross join lateral (
        select * from taskledger.task_steps s where s.task_id = c.id offset 0) as s
    )
    select json_build_object(
      'byHandler', exists (
        select from calls c
        where (select t.parent_id from taskledger.tasks t where t.id = c.id) is not null),
      'byClient', exists (
        select from calls c where (
          select true from taskledger.task_events e
          where e.task_id = c.id and e.event = 'created' and e.actor = e.owner limit 1)),
      'steps', array(
        select e.name from entries e where (e.task_id, e.kind, e.state) = (task.id, 'step', 'done')),
      'refusal', (
        select e.value from entries e
        where e.resumed and (e.kind, e.name, e.state) = ('step', 'refusal', 'done') limit 1),
      'approvals', array(
        select json_build_object('resumed', e.resumed, 'name', e.name, 'approvers', e.approvers,
          'answer', e.value, 'by', e.settled_by)
        -- An operator's sign-in to a shared server has approvers too.
        from entries e where e.kind = 'question' and e.approvers is not null and e.name like 'approval%'
        order by e.created_at)));
end $$;

comment on function taskledger._call_record is
  'Internal: what the rules need to know of a call to another server: who made it, and what was decided.';

-- sql/functions/rules/record_rules.sql
create or replace function taskledger._record_rules() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  if tg_op <> 'INSERT' then
    raise exception 'A version of the rules cannot be changed or removed'
      using errcode = 'TL409', hint = 'Edit the file of servers, and send SIGHUP.';
  end if;
  insert into taskledger.task_events (event, actor, message, detail)
  values ('rules_changed', taskledger._actor(), format('Version %s, from %s', new.version, new.file),
    json_build_object('version', new.version, 'servers', new.servers));
  return null;
end $$;

comment on function taskledger._record_rules is
  'Internal: writes the event of a new version of the rules, and keeps the earlier ones as they are.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_rules from public;

create or replace trigger record_rules after insert or update or delete on taskledger.rule_versions
for each row execute function taskledger._record_rules();

-- sql/functions/rules/refund_rates.sql
create or replace function taskledger._refund_rates(task_id uuid) returns void
language plpgsql as $$
declare
  refund record;
begin
  for refund in
    select l.id as limit_id, taskledger._bucket(
        l.id, taskledger._key_by(l.by, t.owner, taskledger._limit_key(p.limits, t.arguments))) as id,
      taskledger._ms(sum(l."perMs" / l.rate)) as cost
    from taskledger.tasks t
    cross join lateral (
      select taskledger._limits_of(p) as limits from taskledger.tools p where p.name = t.tool offset 0
    ) as p
    cross join jsonb_to_recordset(p.limits) as l (id text, by text, rate float8, "perMs" float8)
    where t.id = task_id and l.rate is not null
    group by 1, 2 order by 1
  loop
    -- A claim that has seen no room may be about to set the next task aside.
    perform pg_advisory_xact_lock(taskledger._limit_lock(refund.limit_id));
    update taskledger.rate_buckets b set next_at = b.next_at - refund.cost where b.id = refund.id;
    perform taskledger._release_held(array[refund.id]);
    perform taskledger._hint('queued');
  end loop;
end $$;

comment on function taskledger._refund_rates is
  'Internal: takes back what a claim counted against its rates, for a run that sends nothing.';

-- sql/functions/rules/rules.sql
create or replace view taskledger._server_rules as
select entry ->> 'name' as server, entry ->> 'prefix' as prefix, entry, v.version, v.since
from (select * from taskledger.rule_versions order by version desc limit 1) as v,
  json_array_elements(v.servers) as entry;

comment on view taskledger._server_rules is 'Internal: the entries of the rules in force.';
comment on column taskledger._server_rules.server is 'The name of the entry.';
comment on column taskledger._server_rules.prefix is 'What the names of its tools begin with.';
comment on column taskledger._server_rules.entry is 'All its rules.';
comment on column taskledger._server_rules.version is 'The version in force.';
comment on column taskledger._server_rules.since is 'When that came into force.';

create or replace view taskledger.rules as
select s.server, s.prefix, r.tools, r.rule, s.version, s.since
from taskledger._server_rules s
left join lateral (
  select key, value from json_each(s.entry -> 'tools')
  union all
  select value, '{"hide":true}' from json_array_elements_text(s.entry -> 'excluded')
  union all
  select '*', json_build_object('hideAllBut', value) from json_array_elements(s.entry -> 'included')
) as r (tools, rule) on true;

comment on view taskledger.rules is
  'The rules in force for other MCP servers, one to a row. A server with none has one empty row.';
comment on column taskledger.rules.server is 'The name of the entry in the file.';
comment on column taskledger.rules.prefix is 'What the names of its tools begin with.';
comment on column taskledger.rules.tools is 'The server''s own name for a tool, or a pattern.';
comment on column taskledger.rules.rule is
  'The rule. A client''s list of allowed tools shows as hideAllBut.';
comment on column taskledger.rules.version is 'The version in force, in rule_versions.';
comment on column taskledger.rules.since is 'When that came into force.';

create or replace view taskledger._awaited_servers as
select r.server, r.prefix
from taskledger._server_rules r join taskledger.servers s on s.name = r.server
where s.alive_until > now()
group by r.server, r.prefix
having every(s.state not in ('skipped', 'on demand') and (s.state <> 'up' or s.message is not null));

comment on view taskledger._awaited_servers is
  'Internal: the servers that are not up, or are held back, and so have not said which tools they have.';
comment on column taskledger._awaited_servers.server is 'The name of the entry.';
comment on column taskledger._awaited_servers.prefix is 'What the names of its tools begin with.';

-- sql/functions/schedules/advance_schedules.sql
-- Processes work out the times, with no lock held. Several may send the same ones, and next_at
-- only moves forward, so the first to lock a row is the only one to start its task.
create or replace function taskledger._advance_schedules(times json) returns integer
language plpgsql set enable_seqscan = off set enable_mergejoin = off set enable_hashjoin = off
set jit = off as $$
declare
  moved record;
  started integer := 0;
begin
  perform taskledger._act_as('scheduler');
  with locked as materialized (
    select s.name, g.*, g."dueAt" >= s.next_at as due, s.held_up
    from json_to_recordset(times) as g (
      schedule text, cron text, "timeZone" text, "dueAt" timestamptz, "nextAt" timestamptz,
      problem text)
    cross join lateral (
      select s.name, s.next_at, taskledger._is_held_up(s) as held_up
      from taskledger.schedules s
      where s.name = g.schedule and (s.cron, s.time_zone) = (g.cron, g."timeZone")
        and not s.paused and s.next_at < coalesce(g."nextAt", 'infinity')
      for no key update skip locked
    ) as s
  ),
  advanced as (
    update taskledger.schedules s
    set next_at = l."nextAt", problem = l.problem,
      skipped_at = case when l.due and l.held_up then l."dueAt" else s.skipped_at end
    from locked l where s.name = l.name
    returning s.name, l."dueAt", l.due and not l.held_up as runs
  )
  select count(*) as schedules, array_agg(name) filter (where runs) as names,
    array_agg("dueAt") filter (where runs) as times
  into moved from advanced;

  if moved.names is not null then
    select count(*) into started from taskledger._start_runs(moved.names, moved.times);
  end if;
  if started > 0 then
    perform taskledger._hint('queued');
  end if;
  return moved.schedules - coalesce(cardinality(moved.names), 0) + started;
end $$;

comment on function taskledger._advance_schedules is
  'Internal: starts the tasks that are due, and moves their schedules on.';

-- sql/functions/schedules/is_held_up.sql
-- Not stable: it must see a run that was committed while its caller took the lock.
create or replace function taskledger._is_held_up(schedule taskledger.schedules) returns boolean
language plpgsql as $$
begin
  return schedule.overlap = 'skip' and exists (
    select from taskledger.tasks t where t.id = schedule.last_task_id and (t.finished_at is null
      or (t.has_undo and taskledger._latest_undo(t.id) ->> 'state' = 'undoing')));
end $$;

comment on function taskledger._is_held_up is
  'Internal: whether a schedule''s last run, unfinished or still being undone, forbids another.';

-- sql/functions/schedules/remove_retired.sql
-- For a week a retired schedule keeps its pause and its missed run, in case a process comes back.
create or replace function taskledger._remove_retired_schedules() returns void
language plpgsql as $$
begin
  perform taskledger._act_as('scheduler');
  delete from taskledger.schedule_declarations where alive_until < now() - interval '7 days';
  if found then
    delete from taskledger.schedules s
    where s.declared_in <> '{}' and not exists (
      select from taskledger.schedule_declarations d where d.id = any (s.declared_in));
  end if;
end $$;

comment on function taskledger._remove_retired_schedules is
  'Internal: removes the schedules that no process has declared for a week.';

-- sql/functions/schedules/run_request.sql
create or replace function taskledger._run_request(s taskledger.schedules, due_at timestamptz)
returns json
language sql stable
return json_build_object(
  'tool', s.tool, 'arguments', s.arguments::text, 'owner', s.owner, 'scopes', s.scopes,
  'schedule', s.name, 'scheduledAt', due_at, 'actor', taskledger._actor());

comment on function taskledger._run_request is
  'Internal: the start of a schedule''s task for one time.';

-- sql/functions/schedules/run_schedule.sql
create or replace function taskledger.run_schedule(name text) returns uuid
language plpgsql as $$
declare
  schedule taskledger.schedules;
  due_at timestamptz;
  task_id uuid;
begin
  select * into schedule from taskledger.schedules s where s.name = run_schedule.name
  for no key update;
  if not found then
    raise exception 'There is no schedule named %', to_json(name) using errcode = 'TL404';
  end if;
  if taskledger._is_held_up(schedule) then
    raise exception 'Its last run, task %, has not finished. Wait for it, or cancel it.',
      schedule.last_task_id using errcode = 'TL409';
  end if;
  due_at := clock_timestamp();
  task_id := taskledger._submit_in_transaction(taskledger._run_request(schedule, due_at));
  update taskledger.schedules s set last_at = due_at, last_task_id = task_id, skipped_at = null
  where s.name = schedule.name;
  return task_id;
end $$;

comment on function taskledger.run_schedule is
  'Starts a schedule''s task now, even if the schedule is paused, and returns its id. Its next time stays.';

-- sql/functions/schedules/run_schedule_once.sql
-- An idempotency key would not do: it lapses with its task's TTL, which may be seconds.
create or replace function taskledger._run_schedule_once(name text, token text) returns boolean
language plpgsql as $$
#variable_conflict use_variable
begin
  perform from taskledger.schedules s where s.name = name for no key update;
  if exists (select from taskledger.manual_runs r where (r.schedule, r.token) = (name, token)) then
    return false;
  end if;
  perform taskledger.run_schedule(name);
  delete from taskledger.manual_runs r
  where r.schedule = name and r.started_at < now() - interval '30 days';
  insert into taskledger.manual_runs (schedule, token) values (name, token);
  return true;
end $$;

comment on function taskledger._run_schedule_once is
  'Internal: runs a schedule now, or returns false if this token has already run it.';

-- sql/functions/schedules/schedule_overview.sql
create or replace view taskledger.schedule_overview as
select
  s.name,
  s.tool,
  s.owner,
  s.cron,
  s.time_zone,
  s.overlap,
  present.state,
  case when present.state = 'active' then s.next_at end as next_at,
  s.last_at,
  s.last_task_id,
  last.status as last_status,
  case
    when present.state = 'broken' then s.problem
    when present.state = 'retired' then 'no live process declares it'
    when present.state = 'paused' then null
    when s.next_at < now() - interval '10 seconds' then 'it is overdue: is any process running?'
    when exists (select from taskledger.tools p where p.name = s.tool and p.paused)
      then 'the tool is paused'
    when not exists (
      select from taskledger.workers w where s.tool = any (w.tools) and w.alive_until > now())
      then 'no live worker serves this tool'
    when s.skipped_at is not null then 'a time was skipped, since the last run had not finished'
    when last.is_error then 'its last run returned an error result'
  end as note,
  s.declared_in <> '{}' as declared,
  coalesce(last.is_error, false) as last_is_error
from taskledger.schedules s
left join taskledger.tasks last on last.id = s.last_task_id
cross join lateral (
  select case
    when s.problem is not null then 'broken'
    when taskledger._is_retired(s.declared_in) then 'retired'
    when s.paused then 'paused'
    else 'active'
  end as state
  offset 0
) as present;

comment on view taskledger.schedule_overview is
  'One readable row for each schedule.';
comment on column taskledger.schedule_overview.name is 'The name of the schedule.';
comment on column taskledger.schedule_overview.tool is 'The tool that it starts.';
comment on column taskledger.schedule_overview.owner is 'The owner of its tasks.';
comment on column taskledger.schedule_overview.cron is 'Five fields, or six with seconds first.';
comment on column taskledger.schedule_overview.time_zone is 'The zone in which cron is read.';
comment on column taskledger.schedule_overview.overlap is
  'What a time does while the last run is unfinished: skip or allow.';
comment on column taskledger.schedule_overview.last_at is 'The time of its last run.';
comment on column taskledger.schedule_overview.last_task_id is 'The task of its last run.';
comment on column taskledger.schedule_overview.state is 'active, paused, retired or broken.';
comment on column taskledger.schedule_overview.next_at is 'When it runs next, if it is active.';
comment on column taskledger.schedule_overview.last_status is
  'The status of its last run, while that task is kept.';
comment on column taskledger.schedule_overview.last_is_error is
  'Its last run returned an error result. The status of such a run is completed.';
comment on column taskledger.schedule_overview.note is 'Something that needs attention.';
comment on column taskledger.schedule_overview.declared is
  'True if it comes from code, and false if it was made at run time.';

-- sql/functions/schedules/start_runs.sql
-- The caller has locked the schedules. Left to itself, the planner reads all the others too.
create or replace function taskledger._start_runs(names text[], times timestamptz[])
returns setof uuid
language plpgsql set enable_seqscan = off set enable_mergejoin = off set enable_hashjoin = off
set jit = off as $$
declare
  requests json;
  started text[];
  ids uuid[];
  run record;
  task_id uuid;
begin
  select json_agg(taskledger._run_request(s, due.at)) into requests
  from unnest(names, times) as due (name, at) join taskledger.schedules s using (name);

  with made as (
    update taskledger.schedules s
    set last_at = t.scheduled_at, last_task_id = t.id, skipped_at = null
    from taskledger._insert_tasks(requests) as t
    where s.name = t.schedule
    returning s.name, t.id
  )
  select coalesce(array_agg(name), '{}'), array_agg(id) into started, ids from made;
  return query select unnest(ids);

  -- _insert_tasks has left out the runs of unique tools, which may join a task.
  for run in
    select s.name, due.at, taskledger._run_request(s, due.at) as request
    from unnest(names, times) as due (name, at) join taskledger.schedules s using (name)
    where s.name <> all (started)
  loop
    select t.id into task_id from taskledger._try_submit(json_build_array(run.request)) as t;
    if found then
      update taskledger.schedules s set last_at = run.at, last_task_id = task_id, skipped_at = null
      where s.name = run.name;
      return next task_id;
    else
      -- An equal start is not yet committed, and may never be. The time stays due.
      update taskledger.schedules s set next_at = run.at where s.name = run.name;
    end if;
  end loop;
end $$;

comment on function taskledger._start_runs is
  'Internal: starts or joins a task for each of these schedules, except those that must wait.';

-- sql/functions/signals/call_back.sql
-- Returns whether the task got the value, or null if there is no such callback.
create or replace function taskledger._call_back(hash text, value json) returns boolean
language plpgsql as $$
declare
  callback record;
  ended boolean;
begin
  perform taskledger._act_as('callback');
  -- A resume may move the callback to another task while this waits for the lock.
  loop
    select c.task_id, c.name into callback from taskledger.callbacks c where c.hash = _call_back.hash;
    if not found then
      return null;
    end if;
    select t.finished_at is not null into ended from taskledger.tasks t
    where t.id = callback.task_id for no key update;
    perform from taskledger.callbacks c
    where c.hash = _call_back.hash and c.task_id = callback.task_id for update;
    exit when found;
  end loop;
  if not ended and taskledger.signal(callback.task_id, callback.name, value) then
    return true;
  end if;

  -- The caller gets a 2xx and will not call again, so a resume would otherwise wait in vain.
  update taskledger.callbacks c set late_value = value
  where c.hash = _call_back.hash and c.late_value is null and not exists (
    select from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (c.task_id, 'signal', c.name) and s.state = 'done');
  return false;
end $$;

comment on function taskledger._call_back is
  'Internal: turns a POST to a callback URL into its signal.';

-- sql/functions/signals/callback_secret.sql
-- It is made here, so that it is no statement's parameter and cannot reach the server's log.
create or replace function taskledger._callback_secret() returns text
language plpgsql as $$
begin
  insert into taskledger.callback_secret (secret)
  values (gen_random_uuid()::text || gen_random_uuid())
  on conflict do nothing;
  return (select secret from taskledger.callback_secret);
end $$;

comment on function taskledger._callback_secret is
  'Internal: the secret of callback URLs, which it makes if there is none.';

-- sql/functions/signals/deliver_keys.sql
-- A sender and a task that opens its wait share no lock, so each may miss the other. Each therefore
-- leaves a row in key_checks, and whoever reads the one that committed later sees both.
create or replace function taskledger._deliver_keys(out woken uuid[], out more boolean)
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  batch_size constant integer := 500;
  keys text[];
  checks integer;
  due record;
begin
  woken := '{}';
  -- Two queues, so that a flood of keys that nobody waits for holds up no task.
  with taken as (
    delete from taskledger.key_checks where ctid = any (array(
      select c.ctid from (values (true), (false)) as line (awaited)
      cross join lateral (
        select c.ctid from taskledger.key_checks c
        where c.awaited = line.awaited order by c.id limit batch_size for update skip locked
      ) as c))
    returning key
  )
  select array_agg(distinct key), count(*) into keys, checks from taken;

  for due in
    select w.task_id, w.name
    from unnest(keys) as k (key)
    cross join lateral taskledger._due_waits(k.key) as w
    cross join lateral (
      select from taskledger.tasks t where t.id = w.task_id and t.finished_at is null
      for no key update skip locked
    ) as held
    limit batch_size
  loop
    if taskledger._take_key(due.task_id, due.name) then
      perform taskledger._wake(due.task_id);
      woken := woken || due.task_id;
    end if;
  end loop;

  -- What is left is past the batch, or its task is locked.
  insert into taskledger.key_checks (key, awaited)
  select k.key, true from unnest(keys) as k (key)
  cross join lateral (select from taskledger._due_waits(k.key) limit 1) as w;
  -- Locked tasks alone are no reason to come back at once.
  more := cardinality(woken) = batch_size or (checks >= batch_size and not found);
end $$;

comment on function taskledger._deliver_keys is
  'Internal: gives a batch of open waits the signals of their keys, and wakes their tasks.';

-- sql/functions/signals/erase_keys.sql
-- A key that a surviving task shares stays, since that task has the value too, or is owed it.
create or replace function taskledger._erase_keys(ids uuid[]) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  keys text[] := array(
    select s.key from taskledger.task_steps s
    where s.task_id = any (ids) and s.key is not null and not exists (
      select from taskledger.task_steps other where other.key = s.key and other.task_id <> all (ids)));
begin
  if keys <> '{}' then
    delete from taskledger.signal_keys where key = any (keys);
    delete from taskledger.key_checks where key = any (keys);
  end if;
end $$;

comment on function taskledger._erase_keys is
  'Internal: removes the kept signals that only these tasks have waited for.';

-- sql/functions/signals/in_time.sql
-- It does not depend on the present time, so a late delivery has the same outcome as a prompt one.
create or replace function taskledger._in_time(
  sent_at timestamptz, expires_at timestamptz, keyed_at timestamptz, wake_at timestamptz
) returns boolean
language sql immutable
return keyed_at < expires_at and sent_at <= coalesce(wake_at, 'infinity');

comment on function taskledger._in_time is
  'Internal: whether a wait began before a signal expired, and had not timed out when it was sent.';

-- sql/functions/signals/move_callbacks.sql
-- A URL is assumed to be sent out by the step that asked for it, or else by the next step, child or
-- question. If a resume runs that call again, it gets a new URL, which the earlier job cannot
-- answer. Otherwise nobody will post a second time, so the URL moves over with what was posted to
-- it.
create or replace function taskledger._move_callbacks(from_id uuid, to_id uuid, dropped text[])
returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  actor text := taskledger._actor();
  callback record;
  posted json;
begin
  for callback in select * from taskledger.callbacks c where c.task_id = from_id for update loop
    continue when dropped <> '{}' and coalesce('step ' || callback.inside, (
      select s.kind || ' ' || s.name from taskledger.task_steps s, taskledger.task_steps asked
      where (asked.task_id, asked.kind, asked.name) = (from_id, 'step', 'callback:' || callback.name)
        and s.task_id = from_id and s.kind in ('step', 'failure', 'children', 'question')
        and s.inside is null and s.name not like 'callback:%'
        and coalesce(s.call_seq, s.seq) > asked.seq
      order by coalesce(s.call_seq, s.seq), s.kind = 'failure', s.name limit 1
    )) in (
      -- A step that failed keeps its idempotency key, so the other system may have the old URL.
      select entry from unnest(dropped) as entry where entry not like 'failure %');

    update taskledger.callbacks c set task_id = to_id, late_value = null where c.hash = callback.hash;
    posted := coalesce(callback.late_value, (
      select s.value from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (from_id, 'signal', callback.name) and s.state = 'done'));
    if posted is not null then
      perform taskledger._call_back(callback.hash, posted);
      perform taskledger._act_as(actor);
    end if;
  end loop;
end $$;

comment on function taskledger._move_callbacks is
  'Internal: points a task''s callback URLs at the task that resumes it.';

-- sql/functions/signals/open_callback.sql
-- Returns false if the lease is lost or the row is locked.
create or replace function taskledger._open_callback(
  id uuid, worker text, token integer, hash text, name text, base_url text, inside text
) returns boolean
language plpgsql as $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  end if;
  insert into taskledger.callbacks (hash, task_id, seed, name, base_url, inside)
  values (hash, id, id, name, base_url, inside)
  on conflict do nothing;
  return true;
end $$;

comment on function taskledger._open_callback is
  'Internal: records a callback URL, before its handler gets it.';

-- sql/functions/signals/remove_expired_keys.sql
create or replace function taskledger._remove_expired_keys(batch_size integer) returns integer
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  removed integer;
begin
  delete from taskledger.signal_keys where key = any (array(
    select k.key from taskledger.signal_keys k
    -- A wait is still due only if no worker has run since the signal was sent.
    where k.expires_at <= now() and not exists (select from taskledger._due_waits(k.key) offset 0)
    order by k.expires_at limit batch_size
    for update skip locked));
  get diagnostics removed = row_count;
  return removed;
end $$;

comment on function taskledger._remove_expired_keys is
  'Internal: removes a batch of signals whose seven days are over.';

-- sql/functions/signals/signal.sql
create or replace function taskledger.signal(id uuid, name text, value json) returns boolean
language plpgsql as $$
begin
  value := coalesce(value, 'null');
  if (taskledger._lock_task(id)).finished_at is not null then
    return false;
  elsif taskledger._take_key(id, name) then
    -- A signal by key was sent first, and no worker had delivered it yet.
    perform taskledger._wake(id), taskledger._hint('queued'), taskledger._hint('changed', id);
    return false;
  elsif taskledger._end_wait(id, 'signal', name, value) then
    return true;
  end if;
  -- A signal that comes before its wait is kept.
  insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at, settled_by)
  values (id, 'signal', name, 'done', value, now(), taskledger._actor())
  on conflict do nothing;
  return found;
end $$;

comment on function taskledger.signal(uuid, text, json) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

create or replace function taskledger.signal(id uuid, name text, value jsonb) returns boolean
language sql
return taskledger.signal(id, name, value::json);

comment on function taskledger.signal(uuid, text, jsonb) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

create or replace function taskledger.signal(id uuid, name text, value text default null) returns boolean
language sql
return taskledger.signal(id, name, value::json);

comment on function taskledger.signal(uuid, text, text) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

-- sql/functions/signals/signal_key.sql
-- It locks no task, so the sender's transaction may stay open for as long as it likes. Workers
-- deliver the signal after the commit: see _deliver_keys.
create or replace function taskledger.signal_key(key text, value json) returns boolean
language plpgsql
-- In a serializable transaction, a scan would conflict with every write to the table.
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  sent timestamptz := clock_timestamp();
  expires timestamptz := sent + interval '168 hours';
begin
  if key is null or length(key) not between 1 and 255 then
    raise exception 'A signal''s key must have 1 to 255 characters, and this one %',
      coalesce('has ' || length(key), 'is null') using errcode = 'TL400';
  end if;
  value := coalesce(value, 'null');

  -- Not `on conflict do update`, which would lock the row for a repeat too.
  loop
    insert into taskledger.signal_keys (key, value, sent_at, expires_at, sent_by)
    values (key, value, sent, expires, taskledger._actor())
    on conflict do nothing;
    exit when found;
    delete from taskledger.signal_keys k
    where k.key = signal_key.key and k.expires_at <= sent
      and not exists (select from taskledger._due_waits(k.key));
    if exists (select from taskledger.signal_keys k where k.key = signal_key.key) then
      return false;
    end if;
  end loop;

  insert into taskledger.key_checks (key, awaited)
  values (key, exists (
    select from taskledger.task_steps s where s.key = signal_key.key and s.state = 'waiting'));
  perform taskledger._hint('signalled');
  return true;
end $$;

comment on function taskledger.signal_key(text, json) is
  'Gives a JSON value to every waitFor with that key, now or within seven days. Returns false if the key has a value already.';

create or replace function taskledger.signal_key(key text, value jsonb) returns boolean
language sql
return taskledger.signal_key(key, value::json);

comment on function taskledger.signal_key(text, jsonb) is
  'Gives a JSON value to every waitFor with that key, now or within seven days. Returns false if the key has a value already.';

create or replace function taskledger.signal_key(key text, value text default null) returns boolean
language sql
return taskledger.signal_key(key, value::json);

comment on function taskledger.signal_key(text, text) is
  'Gives a JSON value to every waitFor with that key, now or within seven days. Returns false if the key has a value already.';

-- sql/functions/signals/take_key.sql
-- The caller holds the task's row, and wakes the task if it is parked.
create or replace function taskledger._take_key(id uuid, name text) returns boolean
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  actor text := taskledger._actor();
  kept record;
begin
  select k.value, k.sent_at, k.sent_by into kept
  from taskledger.task_steps s
  cross join lateral (select * from taskledger.signal_keys k where k.key = s.key offset 0) as k
  where (s.task_id, s.kind, s.name) = (id, 'signal', _take_key.name) and s.state = 'waiting'
    and taskledger._in_time(k.sent_at, k.expires_at, s.keyed_at, s.wake_at);
  if not found then
    return false;
  end if;

  perform taskledger._act_as(kept.sent_by);
  -- A race goes by when the signal was sent, and not by when it was noticed.
  update taskledger.task_steps s
  set state = 'done', value = kept.value, settled_at = kept.sent_at, settled_by = kept.sent_by
  where (s.task_id, s.kind, s.name) = (id, 'signal', _take_key.name);
  perform taskledger._act_as(actor);
  return true;
end $$;

comment on function taskledger._take_key is
  'Internal: gives an open wait the signal that is kept for its key, if there is one.';

-- sql/functions/task/after_end.sql
-- A task can end in many ways, even by a bare UPDATE, so a trigger does what must follow. It never
-- waits for a lock: work on a locked row is left in follow_ups.
create or replace function taskledger._after_end() returns trigger
language plpgsql set enable_nestloop = off set jit = off as $$
declare
  ended record;
begin
  -- Most statements have no such row, and should not pay for the join below.
  if not exists (
    select from new_rows n where n.finished_at is not null
      and (n.root_id is not null or n.has_children or n.status = 'failed' or n.is_error
        or n.has_messages or (n.status = 'cancelled' and (n.has_undo or n.undo_of is not null)))
  ) then
    return null;
  end if;

  select
    array_agg(n.id) filter (where n.root_id is not null) as children,
    array_agg(o.waiting_for = 'turn') filter (where n.root_id is not null) as unstarted,
    array_agg(n.id) filter (where n.root_id is not null and o.waiting_for = 'diverged') as diverged,
    array_agg(n.id) filter (where n.has_children) as parents,
    array_agg(n.root_id) filter (where n.root_id is not null and o.asked_at is not null) as roots,
    array_agg(n.id) filter (where n.alert_for is null and (n.status = 'failed' or n.is_error
      or (n.status = 'cancelled' and n.undo_of is not null))) as failed,
    array_agg(n.id) filter (where n.has_messages) as with_messages,
    array_agg(n.id) filter (where n.has_undo and taskledger._is_undone(n)) as undone
  into ended
  from new_rows n join old_rows o using (id)
  where n.finished_at is not null and o.finished_at is null;

  if ended.diverged is not null then
    perform taskledger._give_time_back(id) from unnest(ended.diverged) as id;
  end if;
  perform taskledger._follow_ends(
    ended.children, ended.unstarted, ended.parents || ended.roots, ended.failed, ended.undone,
    ended.with_messages);
  return null;
end $$;

comment on function taskledger._after_end is
  'Internal: does all that follows from the end of a task.';

-- Named to fire after the history's triggers, so that a task's end is recorded before its effects.
create or replace trigger then_after_end after update on taskledger.tasks
referencing old table as old_rows new table as new_rows
execute function taskledger._after_end();

-- sql/functions/task/afterword.sql
create or replace function taskledger._afterword(id uuid) returns text
language plpgsql stable set jit = off set enable_seqscan = off as $$
declare
  t record;
  unreceived integer;
begin
  select own.id, own.owner, own.status, own.is_error, own.has_undo, own.has_children, own.has_messages
  into t from taskledger.tasks own where own.id = _afterword.id;
  unreceived := case when t.has_messages then taskledger._unreceived(t.id) end;
  return nullif(concat_ws(' ',
    case when t.has_undo then taskledger._latest_undo(t.id) ->> 'message' end,
    case when t.has_children and (t.status in ('failed', 'cancelled') or t.is_error) then (
      select format(case when u.finished_at is null then 'A child task is being undone, by the task %s.'
        else 'The undo of a child task has failed: see the task %s.' end, u.id)
      from taskledger.tasks u
      where u.owner = t.owner and taskledger._is_open_undo(u)
        and (select c.root_id = t.id from taskledger.tasks c where c.id = u.undo_of)
      limit 1) end,
    case when unreceived = 1 then '1 message was never received.'
      when unreceived > 1 then unreceived || ' messages were never received.' end), '');
end $$;

comment on function taskledger._afterword is
  'Internal: sentences on the undos of a task and its children, and on the messages that it never received.';

create or replace function taskledger._with_afterword(message text, afterword text) returns text
language sql immutable
return case when afterword is null then message
  else coalesce(regexp_replace(message, '([^.!?])$', '\1.') || ' ', '') || afterword end;

comment on function taskledger._with_afterword is
  'Internal: a status message as the task''s owner reads it.';

-- sql/functions/task/cancel.sql
create or replace function taskledger.cancel(id uuid) returns boolean
language plpgsql as $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
begin
  -- Cancelling everything that runs must not stop an undo, which may be a customer's refund.
  if task.undo_of is not null and task.finished_at is null then
    raise exception 'Task % undoes the task %, and cannot be cancelled. To give it up, an operator can fail it.',
      id, task.undo_of using errcode = 'TL409';
  end if;
  return taskledger._end_task(id, 'cancelled', 'The task was cancelled');
end $$;

comment on function taskledger.cancel is
  'Cancels a task, and aborts its handler. Returns false if it had already finished. An undo is refused.';

-- sql/functions/task/change_status.sql
-- For work that is done elsewhere, and reports how it is going. Returns false if the task had
-- already finished.
create or replace function taskledger._change_status(id uuid, status text, message text, result json)
returns boolean
language plpgsql as $$
begin
  if status = 'cancelled' and message is null then
    return taskledger.cancel(id);
  elsif status not in ('working', 'input_required') then
    return taskledger._end_task(id, status, message, result);
  elsif (taskledger._lock_task(id)).finished_at is not null then
    return false;
  end if;
  update taskledger.tasks t
  set status = _change_status.status, status_message = coalesce(message, t.status_message),
    updated_at = now(), progress_at = clock_timestamp()
  where t.id = _change_status.id
    -- A handler's open question must stay in sight.
    and not exists (select from taskledger._questions(t.id));
  perform taskledger._hint('changed', id);
  return true;
end $$;

comment on function taskledger._change_status is
  'Internal: gives a task any status, with a message and, if the status is final, a result.';

-- sql/functions/task/check_unfinished.sql
create or replace function taskledger._lock_owner(owner text) returns void
language sql
return pg_advisory_xact_lock(hashtextextended('taskledger owner ' || owner, 0));

comment on function taskledger._lock_owner is
  'Internal: makes an owner''s starts under a limit take turns.';

-- `inserted` is 1 if the new task is already among those counted, and otherwise 0.
create or replace function taskledger._check_unfinished(owner text, at_most integer, inserted integer)
returns void
language plpgsql strict as $$
begin
  perform taskledger._lock_owner(owner);
  if taskledger._count_unfinished(owner, at_most + inserted) >= at_most + inserted then
    raise exception
      'You have reached the limit of % unfinished tasks. Wait for one to end, or cancel one.',
      at_most using errcode = 'TL429';
  end if;
end $$;

comment on function taskledger._check_unfinished is
  'Internal: refuses a new task if its owner has too many unfinished.';

-- sql/functions/task/earlier_start.sql
create or replace function taskledger._idempotency_id(owner text, tool text, key text) returns text
language sql stable
return encode(sha256(convert_to(json_build_array(owner, tool, key)::text, 'UTF8')), 'base64');

comment on function taskledger._idempotency_id is
  'Internal: the id of a row of idempotency_keys.';

-- The key is on the task that it made, or in idempotency_keys if it joined one.
create or replace function taskledger._earlier_start(owner text, tool text, key text, arguments text)
returns taskledger.tasks
language plpgsql as $$
#variable_conflict use_variable
declare
  task taskledger.tasks;
  kept taskledger.idempotency_keys;
  same boolean;
begin
  select * into task from taskledger.tasks t
  where (t.owner, t.tool, t.idempotency_key) = (owner, tool, key) and not t.expired;
  if task.expires_at <= now() then
    update taskledger.tasks t set expired = true where t.id = task.id;
  elsif found then
    same := taskledger.readable(task.arguments) = taskledger.readable(arguments::json);
  end if;

  if same is null then
    select * into kept from taskledger.idempotency_keys k
    where k.id = taskledger._idempotency_id(owner, tool, key);
    if not found then
      return null;
    end if;
    select * into task from taskledger.tasks t
    where t.id = kept.task_id and t.owner = owner and (t.expires_at <= now()) is not true;
    if not found then
      delete from taskledger.idempotency_keys k
      where k.id = kept.id and k.task_id is not distinct from kept.task_id;
      return null;
    end if;
    same := kept.arguments_hash = taskledger._unique_key('arguments', arguments);
  end if;

  if not same then
    raise exception 'This idempotency key was used with other arguments, for task %', task.id
      using errcode = 'TL409';
  end if;
  return task;
end $$;

comment on function taskledger._earlier_start is
  'Internal: the task that an idempotency key has returned before, unless it has expired.';

-- sql/functions/task/follow_ends.sql
-- A function of its own, because the trigger's planner settings suit only the trigger's join.
create or replace function taskledger._follow_ends(
  children uuid[], unstarted boolean[], others uuid[], failed uuid[], undone uuid[],
  with_messages uuid[]
) returns void
language plpgsql set enable_nestloop = on
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  parents uuid[];
begin
  if with_messages is not null then
    perform taskledger._give_up_messages(with_messages);
  end if;
  if children is not null then
    parents := taskledger._record_outcomes(children, unstarted);
  end if;
  insert into taskledger.follow_ups (task_id) select distinct unnest(others);
  -- Each level of a tree nests one more trigger. Past this depth, a worker does the rest.
  if pg_trigger_depth() < 8 then
    perform taskledger._follow_up(parents || others);
  end if;
  if undone is not null then
    perform taskledger._make_undos(undone);
  end if;
  if failed is not null then
    perform taskledger._start_alerts(failed);
  end if;
end $$;

comment on function taskledger._follow_ends(uuid[], boolean[], uuid[], uuid[], uuid[], uuid[]) is
  'Internal: tells parents, cancels children, and starts undos and onFailure tasks.';

-- sql/functions/task/guard_task.sql
create or replace function taskledger._guard_task() returns trigger
language plpgsql as $$
declare
  result jsonb;
begin
  if new.id <> old.id then
    raise exception 'The id of task % cannot be changed', old.id using errcode = 'TL409';
  end if;

  if old.finished_at is not null then
    if (new.status, new.is_error, new.finished_at, new.result::text, new.error::text)
      is distinct from (old.status, old.is_error, old.finished_at, old.result::text, old.error::text)
      -- An erasure takes a child's error out of its ancestors.
      and not (current_setting('taskledger.erasing', true) is not distinct from 'on'
        and has_function_privilege('taskledger._erase_copies(uuid[], uuid[], text[])', 'execute')
        and (new.status, new.is_error, new.finished_at, new.result::text)
          is not distinct from (old.status, old.is_error, old.finished_at, old.result::text))
    then
      raise exception 'Task % is %, which is final', old.id, old.status
        using errcode = 'TL409', hint = 'taskledger.retry(id) starts a new task like it.';
    end if;
    new.expired := new.expired and coalesce(new.expires_at <= now(), false);
    return new;
  end if;

  -- For a child, _after_end does this, and gives its ancestors their time back.
  if old.waiting_for = 'diverged' and old.root_id is null then
    delete from taskledger.divergences where task_id = old.id;
  end if;

  -- Whoever sets a final status, even with a bare UPDATE, has the other columns set to match.
  new.finished_at := now();
  new.expires_at := now() + taskledger._ms(new.ttl_ms);
  if new.updated_at = old.updated_at then
    new.updated_at := now();
  end if;
  new.queued_at := null;
  new.wake_at := null;
  new.waiting_for := null;
  new.asked_at := null;
  new.worker := null;
  new.lease_token := null;
  new.lease_until := null;
  new.result := taskledger._as_result(new.result);
  result := taskledger.readable(new.result);
  new.is_error := coalesce(result -> 'isError' = 'true', false);
  if new.is_error then
    new.status_message := coalesce(
      new.status_message, left(result #>> '{content,0,text}', 1000), 'The tool reported an error');
  end if;
  -- A worker counts the failure and sets last_error itself, with the error's causes.
  if (new.is_error or new.status = 'failed') and new.failures = old.failures then
    new.last_error := coalesce(new.status_message, new.last_error);
  end if;
  return new;
end $$;

comment on function taskledger._guard_task is
  'Internal: keeps a final task final, and completes the row of one that finishes.';

create or replace trigger guard before update on taskledger.tasks
for each row
when (
  old.finished_at is not null
  or new.id <> old.id
  or (new.finished_at is null and new.status in ('completed', 'failed', 'cancelled'))
)
execute function taskledger._guard_task();

-- sql/functions/task/insert_tasks.sql
-- Payloads travel as JSON text inside a string, since json_to_recordset rejects some JSON.
-- With a `parent`, they are its children, and inherit what they leave out.
-- A start that could join a task is left out, unless _join_or_insert has given it its keys.
create or replace function taskledger._insert_tasks(
  requests json, hint boolean default false, parent taskledger.tasks default null
) returns setof taskledger.tasks
language plpgsql set plan_cache_mode = force_generic_plan as $$
declare
  child taskledger.tasks;
begin
  if hint then
    perform taskledger._hint('queued');
  end if;
  return query
  insert into taskledger.tasks (
    id, owner, scopes, tool, arguments, priority, ttl_ms, poll_interval_ms, deadline_at,
    queued_at, wake_at, waiting_for, idempotency_key, retry_of, created_by, limit_key, origin_id,
    hook_for, parent_id, parent_step, parent_index, root_id, depth, alert_for, schedule, scheduled_at,
    traceparent, sent_key, unique_key, deadline_credit, tree_id, started_by
  )
  select
    coalesce(r.id, taskledger._new_id()), coalesce(r.owner, parent.owner),
    coalesce(r.scopes, parent.scopes, '{}'), r.tool, r.arguments::json,
    coalesce(r.priority, policy.priority),
    -- 24 days is about the longest delay that a JavaScript client's timer can hold.
    least(greatest(coalesce(r."ttlMs", policy.ttl_ms), 1000), 24 * 86400000),
    coalesce(r."pollIntervalMs", policy.poll_interval_ms),
    least(greatest(now(), r."runAt") + taskledger._ms(policy.deadline_ms),
      case when r.step is not null and parent.deadline_credit is null
        then parent.deadline_at end),
    case when r.external or r."awaitsTurn" or r."runAt" > now() then null else now() end,
    case when r."runAt" > now() then r."runAt" end,
    case when r.external then 'outside' when r."awaitsTurn" then 'turn' end,
    r."idempotencyKey", r."retryOf", coalesce(r.actor, parent.worker),
    case when tool.limits is null then ''
      else taskledger._limit_key(tool.limits::jsonb, r.arguments::json) end,
    r."originId",
    case when r."submittedIn" is null then r."hookFor"
      when taskledger._works_for_hook(r."submittedIn") then r."submittedIn" end,
    parent.id, r.step, r.index,
    case when r.step is not null then coalesce(parent.root_id, parent.id) end,
    case when parent.id is not null then coalesce(parent.depth, 0) + 1 end,
    coalesce(r."alertFor", parent.alert_for), r.schedule, r."scheduledAt", r.traceparent,
    r.keys[1], r.keys[2],
    -- A deadline that was cut to the parent's fixed deadline is fixed too.
    case when tool.deadline_ms is null and (r.step is null or parent.deadline_credit is not null
        or parent.deadline_at > now() + taskledger._ms(policy.deadline_ms))
      then -taskledger._time_paused(tool.paused_seconds, tool.paused_at) end,
    parent.tree_id,
    case when num_nonnulls(r.schedule, r."retryOf", r."alertFor") = 0 then parent.started_by
      else taskledger._new_starters(parent.started_by, r.schedule, r."retryOf", r."alertFor") end
  from json_to_recordset(requests) as r (
    id uuid, owner text, scopes text[], tool text, arguments text, priority integer,
    "ttlMs" numeric, "pollIntervalMs" integer, "runAt" timestamptz, external boolean,
    "idempotencyKey" text, "retryOf" uuid, actor text, "originId" uuid, "hookFor" uuid, step text,
    index integer, "awaitsTurn" boolean, "alertFor" uuid, schedule text, "scheduledAt" timestamptz,
    traceparent text, keys text[], "submittedIn" uuid
  )
  cross join lateral taskledger._policy(r.tool) as policy
  left join taskledger.tools tool on tool.name = r.tool
  where tool.unique_path is null or r.keys is not null
    or r.step is not null or r."alertFor" is not null
  on conflict do nothing
  returning *;

  -- A ctx.start was left out. Its worker tries again rather than wait with the parent locked.
  if not found and parent.id is not null and requests is not null
    and requests -> 0 -> 'keys' is null
  then
    perform set_config('lock_timeout', '5ms', true);
    while child.id is null loop
      child := taskledger._join_or_insert(requests -> 0, parent);
    end loop;
    return next child;
  end if;
end $$;

comment on function taskledger._insert_tasks(json, boolean, taskledger.tasks) is
  'Internal: creates a batch of tasks.';

-- sql/functions/task/lock_task.sql
create or replace function taskledger._lock_task(id uuid) returns taskledger.tasks
language plpgsql as $$
declare
  task taskledger.tasks;
begin
  -- Renewals and progress keep changing the row, so such a transaction could conflict without end.
  if current_setting('taskledger.own_task', true) = id::text
    and current_setting('transaction_isolation') in ('repeatable read', 'serializable')
  then
    raise exception 'A ctx.transaction above read committed cannot signal or change its own task. Use a signal by key, or a transaction of its own.'
      using errcode = 'TL400';
  end if;
  select * into task from taskledger.tasks t where t.id = _lock_task.id for no key update;
  if not found then
    raise exception 'Task % was not found', id using errcode = 'TL404';
  end if;
  return task;
end $$;

comment on function taskledger._lock_task is
  'Internal: locks a task, or raises that there is none.';

-- sql/functions/task/present_deadline.sql
-- A default deadline leaves out the waits that the handler has timed, waits for children or for a
-- turn in a map, and its tool's pauses. deadline_at is moved only when it comes, which for most
-- tasks is never.
create or replace function taskledger._present_deadline(t taskledger.tasks) returns timestamptz
language plpgsql stable set jit = off set enable_seqscan = off as $$
declare
  stopped_at timestamptz := coalesce(
    t.clock_stopped_at, case t.waiting_for when 'turn' then t.created_at end);
  tool taskledger.tools := (select p from taskledger.tools p where p.name = t.tool);
  deadline timestamptz;
begin
  if t.deadline_credit is null or t.finished_at is not null then
    return t.deadline_at;
  end if;
  deadline := t.deadline_at + make_interval(secs => t.deadline_credit
    + taskledger._time_paused(tool.paused_seconds, tool.paused_at)
    + coalesce(date_part('epoch', now() - stopped_at), 0));

  if stopped_at is not null or tool.paused then
    -- At least a day, or a deadline with little time left would be moved again every second.
    return greatest(deadline, now() + interval '24 hours');
  elsif t.waiting_for in ('retry_after', 'backoff')
    and t.wake_at > greatest(deadline, t.updated_at + interval '24 hours')
  then
    -- Only a long wait moves the deadline, since the deadline is what ends a loop of
    -- RetryAfterError.
    return deadline + make_interval(secs => date_part('epoch', t.wake_at - t.updated_at));
  end if;
  return deadline;
end $$;

comment on function taskledger._present_deadline is
  'Internal: when a task fails if it is still unfinished, as far as can be told now.';

create or replace function taskledger._fix_deadline() returns trigger
language plpgsql as $$
begin
  new.deadline_credit := null;
  return new;
end $$;

comment on function taskledger._fix_deadline is
  'Internal: makes a deadline stand that an operator has brought forward.';

create or replace trigger fix_deadline before update of deadline_at on taskledger.tasks
for each row when (new.deadline_at - new.created_at < old.deadline_at - old.created_at)
execute function taskledger._fix_deadline();

-- sql/functions/task/retry_refusal.sql
-- `_retry` raises this refusal, and the console offers only what it allows.
create or replace function taskledger._retry_refusal(id uuid, resume boolean, from_a_step boolean)
returns text
language plpgsql stable as $$
begin
  return (
    select case
      when t.finished_at is null then format('Task %s has not finished. Cancel it first.', t.id)
      when t.undo_of is not null then case
        when t.status = 'completed' and not t.is_error then format(
          'Task %s has undone the task %s. To do the work again, retry that one.', t.id, t.undo_of)
        when t.undo_closed then format(
          'The undo %s has been given up, and might now take back newer work.', t.id)
        when not exists (select from taskledger.tasks undone where undone.id = t.undo_of)
          then format('The task %s that this one was to undo has been removed', t.undo_of)
      end
      when not exists (select from taskledger.tools where name = t.tool and runs_on_worker)
        then format('No worker runs the tool "%s", so its tasks cannot be retried', t.tool)
      when resume and (not from_a_step or taskledger._is_undone(t)) then taskledger._resume_refusal(t.id)
    end
    from taskledger.tasks t where t.id = _retry_refusal.id);
end $$;

comment on function taskledger._retry_refusal is
  'Internal: why a task cannot be started again in this way, or null if it can.';

create or replace function taskledger._from_refusal(name text, inside text) returns text
language sql immutable
return 'The step "' || name || '" ran inside the step "' || inside || '". Resume from that one.';

comment on function taskledger._from_refusal is
  'Internal: why a resume cannot start from this entry, or null if it can.';

create or replace function taskledger._raise_refusal(refusal text, code text) returns void
language plpgsql as $$
begin
  if refusal is not null then
    raise exception '%', refusal using errcode = code;
  end if;
end $$;

comment on function taskledger._raise_refusal is
  'Internal: raises a refusal, unless it is null.';

-- sql/functions/task/retry_task.sql
-- With `once`, an earlier retry of the same sort is returned in place of a new one.
create or replace function taskledger._retry(id uuid, resume boolean, once boolean, from_step text)
returns uuid
language plpgsql as $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
  earlier taskledger.tasks;
  retry_id uuid;
begin
  if from_step is not null and not resume then
    raise exception 'Only a resume can start from a step. A plain retry starts from nothing.'
      using errcode = 'TL400';
  elsif task.undo_of is not null then
    return taskledger._retry_undo(task, from_step);
  end if;
  perform taskledger._raise_refusal(taskledger._retry_refusal(id, false, false), 'TL409');
  select * into earlier from taskledger.tasks t
  where once and t.retry_of = task.id and (t.origin_id is not null) = resume
  limit 1;
  if found and from_step is not null and earlier.from_step is distinct from from_step then
    raise exception 'Task % has already been resumed, as %. Resume that one from "%".',
      id, earlier.id, from_step using errcode = 'TL409';
  elsif found then
    return earlier.id;
  end if;
  perform taskledger._raise_refusal(taskledger._retry_refusal(id, resume, from_step is not null), 'TL409')
  where resume;

  perform taskledger._hint('queued');
  retry_id := (taskledger._submit(json_build_object(
    'tool', task.tool, 'arguments', task.arguments::text, 'owner', task.owner,
    'scopes', task.scopes, 'priority', task.priority, 'ttlMs', task.ttl_ms, 'retryOf', id,
    'scheduledAt', task.scheduled_at, 'alertFor', task.alert_for,
    'originId', case when resume then coalesce(task.origin_id, id) end))).id;
  if resume then
    perform taskledger._copy_journal(id, retry_id, from_step);
  end if;
  update taskledger.tasks t set from_step = _retry.from_step
  where t.id = retry_id and _retry.from_step is not null;
  perform taskledger._wait_for_undos(retry_id);
  -- A parent that is resumed later must go on from the new task, even once this one is removed.
  update taskledger.child_outcomes o set latest_id = retry_id, had_journal = true
  where o.latest_id = task.id;
  return retry_id;
end $$;

comment on function taskledger._retry(uuid, boolean, boolean, text) is
  'Internal: starts a task again, from the start or from its journal.';

-- sql/functions/task/start_alerts.sql
-- An onFailure task and its children have alert_for set, so their own failures start no alert.
create or replace function taskledger._start_alerts(failed uuid[]) returns void
language plpgsql as $$
declare
  alerts json;
begin
  select json_agg(json_build_object(
    'tool', p.on_failure, 'owner', t.owner, 'scopes', t.scopes, 'actor', 'onFailure',
    'alertFor', t.id, 'traceparent', t.traceparent,
    'arguments', json_build_object(
      'taskId', t.id, 'tool', t.tool, 'owner', t.owner, 'arguments', t.arguments,
      'message', coalesce('The undo of the task ' || t.undo_of || ' failed: ', '')
        || coalesce(t.status_message, 'The task failed'))::text))
  into alerts
  from taskledger.tasks t join taskledger.tools p on p.name = t.tool
  where t.id = any (failed) and p.on_failure is not null;
  if alerts is not null then
    perform taskledger._insert_tasks(alerts);
  end if;
end $$;

comment on function taskledger._start_alerts is
  'Internal: starts the onFailure task of each failed task whose tool names one.';

-- sql/functions/task/submit.sql
-- A function that returns a task's row fails if the table gains a column while it waits for a lock.
-- The caller's transaction cannot be tried again from here, so this waits for a migration first.
create or replace function taskledger._submit_in_transaction(request json) returns uuid
language plpgsql as $$
begin
  lock table taskledger.tasks in row exclusive mode;
  perform taskledger._hint('queued');
  return (taskledger._submit(request)).id;
end $$;

comment on function taskledger._submit_in_transaction is
  'Internal: creates one task in the caller''s own transaction.';

-- Functions that take a payload come in three forms: json, jsonb, and text, which is what an
-- uncast literal or parameter picks.
create or replace function taskledger.submit(
  tool text, arguments text default '{}', owner text default 'local',
  idempotency_key text default null, run_at timestamptz default null,
  priority integer default null, scopes text[] default '{}'
) returns uuid
language plpgsql as $$
begin
  return taskledger._submit_in_transaction(json_build_object(
    'tool', tool, 'arguments', arguments, 'owner', owner, 'idempotencyKey', idempotency_key,
    'runAt', run_at, 'priority', priority, 'scopes', scopes));
end $$;

comment on function taskledger.submit(text, text, text, text, timestamptz, integer, text[]) is
  'Queues a task in the current transaction and returns its id. The worker checks the arguments. A repeated idempotency_key returns the earlier task, and a unique tool the equal one that is unfinished.';

create or replace function taskledger.submit(
  tool text, arguments json, owner text default 'local',
  idempotency_key text default null, run_at timestamptz default null,
  priority integer default null, scopes text[] default '{}'
) returns uuid
language sql
return taskledger.submit(tool, arguments::text, owner, idempotency_key, run_at, priority, scopes);

comment on function taskledger.submit(text, json, text, text, timestamptz, integer, text[]) is
  'Queues a task in the current transaction and returns its id. The worker checks the arguments. A repeated idempotency_key returns the earlier task, and a unique tool the equal one that is unfinished.';

create or replace function taskledger.submit(
  tool text, arguments jsonb, owner text default 'local',
  idempotency_key text default null, run_at timestamptz default null,
  priority integer default null, scopes text[] default '{}'
) returns uuid
language sql
return taskledger.submit(tool, arguments::text, owner, idempotency_key, run_at, priority, scopes);

comment on function taskledger.submit(text, jsonb, text, text, timestamptz, integer, text[]) is
  'Queues a task in the current transaction and returns its id. The worker checks the arguments. A repeated idempotency_key returns the earlier task, and a unique tool the equal one that is unfinished.';

-- sql/functions/task/submit_one.sql
-- One task, with what a batch cannot do: an idempotency key, a limit, answers given up front, a join.
create or replace function taskledger._submit(request json) returns taskledger.tasks
language plpgsql as $$
declare
  r record;
  task taskledger.tasks;
  is_unique boolean := false;
  repeated boolean := false;
  key_id text;
begin
  select * into r from json_to_record(request) as fields (
    id uuid, owner text, tool text, arguments text, "idempotencyKey" text, "maxUnfinished" integer,
    answers json, actor text);
  if coalesce(r.tool, '') = '' or coalesce(r.owner, '') = '' then
    raise exception 'A task needs a tool and an owner' using errcode = 'TL400';
  end if;
  if json_typeof(r.arguments::json) is distinct from 'object' then
    raise exception 'The arguments of a task must be a JSON object' using errcode = 'TL400';
  end if;
  if length(r."idempotencyKey") not between 1 and 255 then
    raise exception 'An idempotency key has 1 to 255 characters' using errcode = 'TL400';
  end if;

  -- The loop repeats if another transaction has just taken the same key, or if the insert has left
  -- the start out because its tool is unique. So other tools do not pay for finding that out.
  while task.id is null loop
    if repeated or r."maxUnfinished" is not null then
      is_unique := exists (
        select from taskledger.tools where name = r.tool and unique_path is not null);
    end if;
    repeated := true;
    if r."maxUnfinished" is not null and not is_unique then
      perform taskledger._lock_owner(r.owner);
    end if;
    if r."idempotencyKey" is not null then
      task := taskledger._earlier_start(r.owner, r.tool, r."idempotencyKey", r.arguments);
      if task.id is not null then
        return task;
      end if;
    end if;

    if not is_unique then
      if r."maxUnfinished" is not null then
        perform taskledger._check_unfinished(r.owner, r."maxUnfinished", 0);
      end if;
      select * into task from taskledger._insert_tasks(json_build_array(request));
    elsif r."idempotencyKey" is null then
      task := taskledger._join_or_insert(request);
    else
      -- The key is taken first, or two starts with it could join one task and make another.
      insert into taskledger.idempotency_keys (id, arguments_hash)
      values (
        taskledger._idempotency_id(r.owner, r.tool, r."idempotencyKey"),
        taskledger._unique_key('arguments', r.arguments))
      on conflict do nothing
      returning id into key_id;
      continue when not found;
      task := taskledger._join_or_insert(request);
      if task.id is null then
        delete from taskledger.idempotency_keys where id = key_id;
      else
        update taskledger.idempotency_keys set task_id = task.id where id = key_id;
      end if;
    end if;
  end loop;

  -- A task that was joined keeps its own answers.
  if r.answers is not null and task.id = r.id then
    perform taskledger._act_as(r.actor);
    insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at, settled_by)
    select task.id, 'question', key, 'done', value::json, now(), r.actor
    from json_each_text(r.answers);
  end if;
  return task;
end $$;

comment on function taskledger._submit is
  'Internal: creates one task, under an idempotency key or a limit, or joins one.';

-- sql/functions/task/time_paused.sql
create or replace function taskledger._time_paused(earlier float8, since timestamptz) returns float8
language sql stable as $$
  select coalesce(earlier, 0) + coalesce(date_part('epoch', now() - since), 0)
$$;

comment on function taskledger._time_paused is
  'Internal: the seconds that a tool has ever been paused.';

create or replace function taskledger._time_pause() returns trigger
language plpgsql as $$
begin
  new.paused_seconds := taskledger._time_paused(old.paused_seconds, old.paused_at);
  new.paused_at := case when new.paused then now() end;
  return new;
end $$;

comment on function taskledger._time_pause is
  'Internal: adds up a tool''s pauses, which default deadlines leave out.';

create or replace trigger time_pause before insert or update on taskledger.tools
for each row execute function taskledger._time_pause();

-- sql/functions/task/unique/can_be_shared.sql
-- A parent cancels a child that it no longer waits for, and an alert or an undo is for one task.
create or replace function taskledger._can_be_shared(task taskledger.tasks) returns boolean
language sql immutable
return task.parent_step is null and task.undo_of is null
  and (task.alert_for is null or task.parent_id is not null);

comment on function taskledger._can_be_shared is
  'Internal: whether other starts may join a task of a unique tool.';

-- sql/functions/task/unique/drop_keys.sql
create or replace function taskledger._drop_unique_keys() returns trigger
language plpgsql as $$
begin
  new.sent_key := null;
  new.unique_key := null;
  return new;
end $$;

comment on function taskledger._drop_unique_keys is
  'Internal: keeps starts from joining a task whose arguments were edited, or that a parent now waits for.';

create or replace trigger drop_unique_keys before update of arguments, parent_step on taskledger.tasks
for each row
when (
  old.unique_key is not null
  and (new.arguments::text <> old.arguments::text or new.parent_step is not null)
)
execute function taskledger._drop_unique_keys();

-- sql/functions/task/unique/equal_task.sql
-- The lock keeps the task from being deleted, and holds up no worker.
create or replace function taskledger._equal_task(
  owner text, tool text, sent_key text, unique_key text
) returns taskledger.tasks
language plpgsql set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
declare
  task taskledger.tasks;
begin
  select * into task from taskledger.tasks t
  where (t.sent_key, t.owner, t.tool) = (sent_key, owner, tool) and t.finished_at is null
  for key share;
  if not found then
    select * into task from taskledger.tasks t
    where (t.unique_key, t.owner, t.tool) = (unique_key, owner, tool) and t.finished_at is null
    for key share;
  end if;
  return task;
end $$;

comment on function taskledger._equal_task is
  'Internal: the unfinished task that a start with these keys would join.';

-- sql/functions/task/unique/give_keys.sql
-- Of equal tasks, the oldest gets the key and the others just run on.
create or replace function taskledger._give_unique_keys(tool text, ids uuid[]) returns uuid[]
language plpgsql set lock_timeout = '5ms' set enable_seqscan = off set enable_mergejoin = off
set enable_hashjoin = off set jit = off as $$
#variable_conflict use_variable
declare
  path text := (select t.unique_path from taskledger.tools t where t.name = tool);
  defaults json := (select t.unique_defaults from taskledger.tools t where t.name = tool);
  locked uuid[];
begin
  locked := array(
    select t.id from taskledger.tasks t where t.id = any (ids) for no key update skip locked);
  with keyed as materialized (
    select t.id, t.owner, sent,
      coalesce(taskledger._key_with_defaults(path, t.arguments::text, defaults), sent) as key
    from taskledger.tasks t, taskledger._unique_key(path, t.arguments::text) as sent
    where t.id = any (locked) and t.finished_at is null and taskledger._can_be_shared(t)
  )
  update taskledger.tasks t set sent_key = oldest.sent, unique_key = oldest.key
  from (
    select distinct on (k.owner, k.key) k.* from keyed k
    where k.key is not null and (
      select true from taskledger.tasks e
      where (e.sent_key = k.sent or e.unique_key = k.key)
        and (e.owner, e.tool) = (k.owner, tool) and e.finished_at is null
      limit 1) is null
    order by k.owner, k.key, k.id
  ) as oldest
  where t.id = oldest.id;
  return array(
    select t.id from taskledger.tasks t where t.id = any (ids) except select unnest(locked));
exception when unique_violation or lock_not_available then
  return ids;
end $$;

comment on function taskledger._give_unique_keys is
  'Internal: lets starts join tasks that are older than their tool''s unique. Returns those to try again.';

-- sql/functions/task/unique/join.sql
create or replace function taskledger._join(id uuid, actor text) returns void
language plpgsql as $$
declare
  -- The transaction may be the caller's own, and keeps its actor.
  earlier text := taskledger._actor();
begin
  perform taskledger._act_as(coalesce(actor, earlier));
  insert into taskledger.task_joins (task_id) values (_join.id);
  perform taskledger._act_as(earlier);
end $$;

comment on function taskledger._join is
  'Internal: records that a start has returned this unfinished task, and made none.';

-- sql/functions/task/unique/join_call.sql
-- Leaves out the calls that this process has only just opened. They are known to be still open, so
-- a burst of equal calls need not wait to find that out.
create or replace function taskledger._earlier_calls(key text, holder uuid)
returns setof taskledger.plain_calls
language sql stable as $$
  select * from taskledger.plain_calls c
  where c.key = _earlier_calls.key and not (
    c.holder = _earlier_calls.holder and c.ended_at is null
    and c.opened_at > now() - interval '100 ms')
$$;

comment on function taskledger._earlier_calls is
  'Internal: the equal plain calls that a new one may be repeating.';

-- A call's turn is how many calls had joined its task when it got it.
create or replace function taskledger._turn_at(id uuid) returns integer
language sql stable as $$
  select count(*)::integer from taskledger.task_joins j where j.task_id = _turn_at.id
$$;

comment on function taskledger._turn_at is
  'Internal: the turn of the plain call that got this task last.';

-- A row that looks open proves nothing: its client may just have left, or its process been killed.
-- So that process is asked, and the caller tries again while `unsure` is true.
create or replace function taskledger._join_call(
  key text, holder uuid, request text, owner text, tool text, waited_ms double precision,
  out joined uuid, out turn integer, out unsure boolean
)
language plpgsql set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
declare
  arrived timestamptz := now() - taskledger._ms(waited_ms);
  doubted uuid[];
begin
  perform pg_advisory_xact_lock(hashtextextended('taskledger call ' || key, 0));
  delete from taskledger.plain_calls where task_id in (
    select c.task_id from taskledger.plain_calls c
    where c.key = key and (
      select t.finished_at is not null from taskledger.tasks t where t.id = c.task_id)
    for update skip locked);

  -- Repeats take turns among equal tasks, so that each of several calls gets its own back.
  select t.id into joined
  from (
    select * from taskledger._earlier_calls(key, holder) c
    where c.ended_at <= arrived
      or c.asked_at < now() - interval '3 s'
      -- The cancel may have reached another replica than the call did.
      or exists (
        select from taskledger.cancelled_requests r
        where r.request = c.request and r.cancelled_at >= c.opened_at)
    offset 0
  ) as c
  join taskledger.tasks t on t.id = c.task_id
  where t.finished_at is null and taskledger._can_be_shared(t)
    -- The task may have been edited since.
    and (t.owner, t.tool, taskledger._unique_key('arguments', t.arguments::text))
      = (owner, tool, c.sent_key)
  order by c.joined_at nulls first, c.task_id
  limit 1
  for key share of t;
  if found then
    -- This call takes the row over, so that a concurrent equal call does not join the same task.
    update taskledger.plain_calls c
    set holder = holder, request = request, opened_at = now(), asked_at = null, ended_at = null,
      joined_at = clock_timestamp()
    where c.task_id = joined;
    perform taskledger._join(joined, owner);
    turn := taskledger._turn_at(joined);
    unsure := false;
    return;
  end if;

  -- A client's cancel can arrive just after its repeat, so only a later sign of life counts.
  doubted := array(
    select c.task_id from taskledger._earlier_calls(key, holder) c
    where c.ended_at is null and c.opened_at <= arrived
      and (c.seen_at >= arrived + interval '100 ms') is not true
      and (c.asked_at < now() - interval '3 s') is not true);
  update taskledger.plain_calls set asked_at = now() where task_id in (
    select c.task_id from taskledger.plain_calls c
    where c.task_id = any (doubted) and c.asked_at is null
    for update skip locked);
  unsure := cardinality(doubted) > 0;
end $$;

comment on function taskledger._join_call is
  'Internal: joins the unfinished task of an equal plain call that has ended without its result.';

create or replace function taskledger._resume_call(id uuid, holder uuid, turn integer)
returns boolean
language plpgsql as $$
begin
  perform pg_advisory_xact_lock(hashtextextended('taskledger call ' || c.key, 0))
  from taskledger.plain_calls c where c.task_id = _resume_call.id;
  if taskledger._turn_at(_resume_call.id) > turn then
    return false;
  end if;
  update taskledger.plain_calls c
  set holder = _resume_call.holder, asked_at = null, ended_at = null
  where c.task_id = _resume_call.id;
  return true;
end $$;

comment on function taskledger._resume_call is
  'Internal: opens a plain call again for its next round. False if an equal call has taken its task.';

-- sql/functions/task/unique/join_or_insert.sql
-- A task has two keys, since only a process that has the tool can apply all its schema. Starts that
-- send the same arguments agree on the first, and those that the schema makes equal on the second.
-- Returns null if another transaction got in the way, and the caller must try again.
create or replace function taskledger._join_or_insert(
  request json, parent taskledger.tasks default null
) returns taskledger.tasks
language plpgsql as $$
declare
  r record;
  path text;
  defaults json;
  sent_key text;
  unique_key text;
  original taskledger.tasks;
  task taskledger.tasks;
begin
  select * into r from json_to_record(request) as fields (
    owner text, tool text, arguments text, normalized text, "retryOf" uuid,
    "maxUnfinished" integer, actor text);
  r.owner := coalesce(r.owner, parent.owner);
  select * into original from taskledger.tasks t where t.id = r."retryOf";
  select t.unique_path, t.unique_defaults into path, defaults from taskledger.tools t
  where t.name = r.tool and taskledger._can_be_shared(original);
  sent_key := taskledger._unique_key(path, r.arguments);
  unique_key := coalesce(
    taskledger._unique_key(path, r.normalized),
    case when path is not null and original.sent_key is not distinct from sent_key
      then original.unique_key end,
    taskledger._key_with_defaults(path, r.arguments, defaults),
    sent_key);

  -- Above read committed, the snapshot may show a task that has since finished. Only the index can
  -- tell.
  if current_setting('transaction_isolation') = 'read committed' then
    task := taskledger._equal_task(r.owner, r.tool, sent_key, unique_key);
  end if;
  if task.id is null then
    select * into task from taskledger._insert_tasks(json_build_array(
      request::jsonb || jsonb_build_object('keys', array[sent_key, unique_key])), parent => parent);
    if found then
      -- Only now, so that the owner's other starts do not wait while the insert does.
      perform taskledger._check_unfinished(r.owner, r."maxUnfinished", 1);
      if taskledger._equal_undo(task) is not null then
        perform taskledger._wait_for_undos(task.id);
      end if;
      return task;
    end if;
    task := taskledger._equal_task(r.owner, r.tool, sent_key, unique_key);
  end if;

  if task.id is null then
    return null;
  elsif r."retryOf" is not null then
    raise exception 'Task % cannot run again while the equal task % is unfinished, since % is unique. Wait for that one, or cancel it.',
      r."retryOf", task.id, r.tool using errcode = 'TL409', constraint = 'tasks_unique';
  elsif task.id = parent.id then
    raise exception '% is unique, so this ctx.start would start nothing: the equal task is the one that calls it. Use a loop, or arguments that differ.',
      r.tool using errcode = 'TL400';
  end if;
  perform taskledger._join(task.id, r.actor);
  return task;
end $$;

comment on function taskledger._join_or_insert is
  'Internal: starts a task of a unique tool, or returns the equal one that is unfinished.';

-- sql/functions/task/unique/key_with_defaults.sql
create or replace function taskledger._key_with_defaults(path text, arguments text, defaults json)
returns text
language plpgsql immutable strict as $$
begin
  return taskledger._unique_key(
    path, taskledger._with_defaults(arguments::jsonb, defaults::jsonb)::text);
exception when data_exception then
  -- jsonb rejects U+0000 and half an emoji. Such arguments are compared as they are written.
  return null;
end $$;

comment on function taskledger._key_with_defaults is
  'Internal: the unique key of arguments once they have their schema''s defaults.';

-- sql/functions/task/unique/record_join.sql
create or replace function taskledger._record_join() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor)
  select id, 'joined', status, attempt, tool, owner, taskledger._actor()
  from taskledger.tasks where id = new.task_id;
  return null;
end $$;

comment on function taskledger._record_join is
  'Internal: writes the event of a start that joins a task.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_join from public;

create or replace trigger record_join after insert on taskledger.task_joins
for each row execute function taskledger._record_join();

-- sql/functions/task/unique/try_submit.sql
-- A start waits for an equal one that is not yet committed, and a batch must not: it would hold up
-- its other starts, and could deadlock on the keys that it has taken.
create or replace function taskledger._try_submit(requests json) returns setof taskledger.tasks
language plpgsql set lock_timeout = '5ms' as $$
declare
  request json;
  started taskledger.tasks[];
begin
  for request in select json_array_elements(requests) loop
    started := started || taskledger._submit(request);
  end loop;
  return query select * from unnest(started);
exception when lock_not_available then
  return;
end $$;

comment on function taskledger._try_submit is
  'Internal: starts or joins a task for each request, in order, or for none if one would have to wait.';

-- sql/functions/task/unique/unique_key.sql
-- The same for equal JSON values, however they are written. The path is hashed too, so that a key
-- made under an earlier `unique` matches nothing. Null where the value is missing or null.
create or replace function taskledger._unique_key(path text, arguments text) returns text
language plpgsql immutable strict as $$
declare
  value text := arguments;
begin
  -- jsonb rejects U+0000 and half an emoji, and readable() makes them all one character. Here each
  -- is spelled out after a backslash, and real backslashes are doubled so that none looks like that.
  if strpos(value, '\') > 0 then
    value := replace(replace(value, '\\', '\u005c'), '\u005C', '\u005c');
    value := replace(value, '\u005c', '\u005c\u005c');
    -- Whole emoji are set aside with a character that JSON cannot contain.
    value := regexp_replace(
      value, '\\u(d[89ab]..)\\u(d[c-f]..)', chr(1) || '\1' || chr(1) || '\2', 'gi');
    value := regexp_replace(replace(value, '\u0000', '\u005c0'), '\\u(d[89a-f])', '\\u005c\1', 'gi');
    value := replace(value, chr(1), '\u');
  end if;
  begin
    value := nullif(value::jsonb #> (string_to_array(replace(path, '\', '\\'), '.'))[2:], 'null');
  exception when numeric_value_out_of_range then
    -- One number such as 1e999999 must not stop a batch. Such arguments are compared as text.
    value := arguments;
  end;

  -- jsonb keeps the zeros of 1.50. Of the parts between quotes, every other one is not a string.
  if value ~ '\.\d*0\M' then
    select string_agg(case when n % 2 = 0 then part
      else regexp_replace(part, '(\.\d*[1-9])0+\M|\.0+\M', '\1', 'g') end, '"' order by n)
    into value
    from string_to_table(replace(replace(value, '\\', '\u005c'), '\"', '\u0022'), '"')
      with ordinality as parts (part, n);
    value := replace(replace(value, '\u0022', '\"'), '\u005c', '\\');
  end if;
  return encode(sha256(convert_to(to_json(path)::text || value, 'UTF8')), 'base64');
end $$;

comment on function taskledger._unique_key is
  'Internal: a hash of the arguments, or of the one at a path such as arguments.orderId.';

-- sql/functions/undo/earlier_work.sql
-- An undo waits until no code of its task or of the awaited children runs, and then for the
-- children's undos. A retry, or an equal start of a unique tool, waits for all the undos, which
-- might otherwise take back its own work.
create or replace function taskledger._earlier_work(task taskledger.tasks) returns text
language plpgsql stable
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off as $$
declare
  equal uuid := case when task.unique_key is not null then taskledger._equal_undo(task) end;
begin
  if equal is not null then
    return format('it waits for the undo %s to succeed, or to be given up', equal);
  end if;
  return (
    with recursive family as (
      select t.id, t.finished_at, t.has_children, t.has_undo, t.undo_waits, t.runs, t.retry_of
      from taskledger.tasks t where t.id = coalesce(task.undo_of, task.retry_of)
      union all
      select c.* from family f cross join lateral (
        select t.id, t.finished_at, t.has_children, t.has_undo, t.undo_waits, t.runs, t.retry_of
        from taskledger.tasks t
        where f.has_children and t.parent_id = f.id and t.parent_step is not null
        union all
        -- A retry that was cancelled while it waited.
        select t.id, t.finished_at, t.has_children, t.has_undo, t.undo_waits, t.runs, t.retry_of
        from taskledger.tasks t where f.runs = 0 and t.id = f.retry_of and task.undo_of is null
      ) as c
    )
    select cause from family f cross join lateral (
      select case
        when f.finished_at is null and (task.undo_of is not null or f.has_undo)
          then format('it waits for the task %s to end', f.id)
        when f.has_undo or f.undo_waits then coalesce(
          (select format('it waits for code of the task %s to stop on %s', f.id, a.worker)
            from taskledger.live_attempts a
            where a.task_id = f.id and task.undo_of is not null limit 1),
          (select format('it waits for the undo %s', u.id) || case when u.finished_at is null then ''
              else ', which has failed. Retry that one, or proceed to give it up.' end
            from taskledger.tasks u
            where u.undo_of = f.id and u.id <> task.id and taskledger._is_open_undo(u)
              and (u.finished_at is null or task.undo_of is null)
            limit 1))
      end offset 0
    ) as why (cause)
    where cause is not null
    limit 1);
end $$;

comment on function taskledger._earlier_work is
  'Internal: what a new task must wait for, or null if it may start.';

-- sql/functions/undo/is_open_undo.sql
-- The condition is spelled as in the index tasks_open_undos, so that the planner uses it.
create or replace function taskledger._is_open_undo(t taskledger.tasks) returns boolean
language sql stable
return t.undo_of is not null and (t.status <> 'completed' or t.is_error) and t.undo_closed is null;

comment on function taskledger._is_open_undo is
  'Internal: whether a task is an undo that is unfinished, or has failed and waits for an operator.';

-- sql/functions/undo/is_undone.sql
create or replace function taskledger._is_undone(t taskledger.tasks) returns boolean
language sql stable
return (t.has_undo and t.finished_at is not null and (t.status <> 'completed' or t.is_error)) is true;

comment on function taskledger._is_undone is
  'Internal: whether a task has ended in a way that starts its undo.';

-- sql/functions/undo/latest_undo.sql
create or replace function taskledger._latest_undo(id uuid) returns json
language plpgsql stable set jit = off set enable_seqscan = off as $$
begin
  return (
    select json_build_object('taskId', u.id, 'state', state, 'message', case state
      when 'undoing' then format('Its steps are being undone, by the task %s.', u.id)
      when 'undone' then 'Its steps have been undone.'
      else format('Its undo, the task %s, has failed%s: %s', u.id,
        case when u.undo_closed then ' and was given up' end, u.status_message)
    end)
    from taskledger.tasks u cross join lateral (
      select case when u.finished_at is null then 'undoing'
        when u.status = 'completed' and not u.is_error then 'undone' else 'failed' end
    ) as undo (state)
    where u.undo_of = _latest_undo.id
      and not exists (select from taskledger.tasks r where r.retry_of = u.id)
    limit 1);
end $$;

comment on function taskledger._latest_undo is
  'Internal: how far the undo of a task has got, or null if it has none.';

-- sql/functions/undo/live_attempts.sql
-- Returns false if the lease is lost or the row is locked.
create or replace function taskledger._enter_attempt(id uuid, worker text, token integer, lease_ms integer)
returns boolean
language plpgsql as $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  end if;
  insert into taskledger.live_attempts (task_id, worker, token, alive_until)
  values (id, worker, token, now() + taskledger._ms(lease_ms))
  on conflict do nothing;
  return true;
end $$;

comment on function taskledger._enter_attempt is
  'Internal: records an attempt whose code an undo would have to wait for.';

-- It needs no lease. `contents` are values that steps returned too late to be stored, which only
-- their undos get. Returns whether an undo was queued.
create or replace function taskledger._leave_attempt(
  id uuid, worker text, token integer, names text[], contents text[]
) returns boolean
language plpgsql set jit = off set enable_seqscan = off as $$
#variable_conflict use_variable
begin
  perform taskledger._act_as(worker);
  update taskledger.task_steps s set value = late.content::json
  from unnest(names, contents) as late (step, content)
  where (s.task_id, s.kind, s.name) = (id, 'began', late.step) and s.value is null;
  delete from taskledger.live_attempts a where (a.task_id, a.worker, a.token) = (id, worker, token);
  return exists (select from taskledger.tasks u where u.undo_of = id)
    and taskledger._start_in_turn(array(select u.id from taskledger.tasks u where u.undo_of = id)) > 0;
end $$;

comment on function taskledger._leave_attempt is
  'Internal: records that the code of an attempt has stopped.';

-- sql/functions/undo/make_undos.sql
-- An undo has its task's tool, so that it goes to a worker which has the handler. It starts out
-- waiting, and its deadline is ten years off, since its steps' own retry limits bound it.
create or replace function taskledger._make_undos(ids uuid[], retry_of uuid default null)
returns uuid[]
language plpgsql as $$
declare
  made uuid[];
begin
  with undo as (
    insert into taskledger.tasks (
      undo_of, retry_of, origin_id, owner, scopes, tool, arguments, limit_key, priority, ttl_ms,
      poll_interval_ms, deadline_at, queued_at, waiting_for, status_message, created_by, depth,
      alert_for, traceparent, unique_key, started_by
    )
    select t.id, earlier.id, coalesce(earlier.origin_id, earlier.id), t.owner, t.scopes, t.tool,
      t.arguments, t.limit_key, t.priority, t.ttl_ms, t.poll_interval_ms, now() + interval '10 years',
      null, 'earlier', 'Undoing the task ' || t.id, case when earlier.id is null then 'undo' end,
      t.depth, t.alert_for, t.traceparent,
      -- No start joins it, and an equal one finds it by this key and waits.
      case when t.unique_key is not null and taskledger._equal_undo(t) is null
        then 'undo ' || t.unique_key end,
      case when earlier.id is null then taskledger._starters(t.id)
        else taskledger._with_actor(earlier.started_by) end
    from taskledger.tasks t
    left join taskledger.tasks earlier on earlier.id = _make_undos.retry_of
    where t.id = any (ids)
    returning id
  )
  select array_agg(id) into made from undo;
  -- An older snapshot could miss an attempt that still runs. The sweeper then starts them.
  if current_setting('transaction_isolation') = 'read committed' then
    perform taskledger._start_in_turn(made);
  end if;
  return made;
end $$;

comment on function taskledger._make_undos is
  'Internal: makes a task that undoes each of these.';

-- sql/functions/undo/retry_undo.sql
-- The retry of an undo is another undo, which keeps what the earlier one had undone.
create or replace function taskledger._retry_undo(undo taskledger.tasks, from_step text) returns uuid
language plpgsql as $$
declare
  retry_id uuid := (select r.id from taskledger.tasks r where r.retry_of = undo.id);
begin
  if retry_id is not null then
    return retry_id;
  end if;
  perform from taskledger.tasks t where t.id = undo.undo_of for key share;
  perform taskledger._raise_refusal(taskledger._retry_refusal(undo.id, false, false), 'TL409');
  update taskledger.tasks t set undo_closed = true where t.id = undo.id;
  retry_id := (taskledger._make_undos(array[undo.undo_of], undo.id))[1];
  perform taskledger._copy_journal(undo.id, retry_id, from_step), taskledger._hint('queued');
  return retry_id;
end $$;

comment on function taskledger._retry_undo is
  'Internal: tries a failed undo again.';

-- sql/functions/undo/start_in_turn.sql
create or replace function taskledger._start_in_turn(ids uuid[]) returns integer
language plpgsql set jit = off set enable_seqscan = off as $$
declare
  started integer;
begin
  update taskledger.tasks set waiting_for = null, queued_at = now(), updated_at = now()
  where id = any (array(
    select t.id from taskledger.tasks t
    where t.id = any (ids) and t.waiting_for = 'earlier'
      and taskledger._earlier_work(t) is null
    for no key update skip locked));
  get diagnostics started = row_count;
  return started;
end $$;

comment on function taskledger._start_in_turn is
  'Internal: queues those of these tasks that need wait no longer, and returns how many.';

-- sql/functions/undo/stuck_undos.sql
create or replace view taskledger._stuck_undos as
select t.id, t.tool
from taskledger.tasks t
where taskledger._is_open_undo(t) and (t.finished_at is not null or t.created_at < now()
  - case t.waiting_for when 'earlier' then interval '1 minute' else interval '1 hour' end);

comment on view taskledger._stuck_undos is
  'Internal: the undos that need an operator, however long ago they stopped.';
comment on column taskledger._stuck_undos.id is 'The undo.';
comment on column taskledger._stuck_undos.tool is 'The name of the tool.';

-- sql/functions/undo/sweep_undos.sql
create or replace function taskledger._sweep_undos() returns integer
language plpgsql set jit = off as $$
declare
  waiting uuid[] := array(select id from taskledger.tasks where waiting_for = 'earlier');
begin
  perform taskledger._act_as('sweeper');
  delete from taskledger.live_attempts where ctid = any (array(
    select ctid from taskledger.live_attempts
    where alive_until < now() and taskledger._lapse_counts(worker)
    for update skip locked));
  return case waiting when '{}' then 0 else taskledger._start_in_turn(waiting) end;
end $$;

comment on function taskledger._sweep_undos is
  'Internal: forgets the attempts of dead workers, and queues what waited for earlier work.';

-- sql/functions/undo/wait_for_undos.sql
create or replace function taskledger._wait_for_undos(id uuid) returns void
language sql as $$
  update taskledger.tasks t set queued_at = null, waiting_for = 'earlier'
  where t.id = _wait_for_undos.id and t.queued_at is not null
    and taskledger._earlier_work(t) is not null
$$;

comment on function taskledger._wait_for_undos is
  'Internal: holds a new task back while the work that it repeats is being undone.';

-- sql/functions/children/children_of.sql
-- `resumed` are those of `ids` that have an origin_id. Only they can have kept any children.
create or replace function taskledger._children_of(ids uuid[], resumed uuid[])
returns table (id uuid, parent_id uuid, status text, is_error boolean, is_resumed boolean, is_kept boolean)
language sql stable as $$
  select t.id, t.parent_id, t.status, t.is_error, t.origin_id is not null, false
  from taskledger.tasks t where t.parent_id = any (ids)
  union all
  select t.id, keeper.id, t.status, t.is_error, t.origin_id is not null, true
  from unnest(resumed) as keeper (id)
  cross join lateral (select k.id from taskledger._kept_children(keeper.id) k offset 0) as kept
  cross join lateral (select * from taskledger.tasks k where k.id = kept.id offset 0) as t
$$;

comment on function taskledger._children_of is
  'Internal: the next level of a tree, with the children that a resume has kept.';

-- sql/functions/children/count_below.sql
-- Reads the tree a level at a time, and stops after `at_most` tasks. There is a row for the task
-- itself, and for each descendant that has a failure or an error result below it.
create or replace function taskledger._count_below(task_id uuid, at_most integer)
returns table (id uuid, failed integer, error_results integer, counted_all boolean)
language sql stable set jit = off set enable_seqscan = off as $$
  with recursive level as (
    select array[task_id] as ids, 0::bigint as seen, null::uuid[] as of_failed, null::uuid[] as of_errors,
      array(select t.id from taskledger.tasks t where t.id = task_id and t.origin_id is not null) as resumed,
      null::uuid[] as kept, null::uuid[] as keepers
    union all
    select next.* from level cross join lateral (
      select array_agg(c.id), level.seen + count(*),
        array_agg(c.parent_id) filter (where c.status = 'failed'),
        array_agg(c.parent_id) filter (where c.status = 'completed' and c.is_error),
        array_agg(c.id) filter (where c.is_resumed),
        array_agg(c.id) filter (where c.is_kept), array_agg(c.parent_id) filter (where c.is_kept)
      from (
        select * from taskledger._children_of(level.ids, level.resumed) limit at_most + 1 - level.seen
      ) as c
    ) as next
    where level.ids is not null and level.seen <= at_most
  ),
  -- A kept child's parent_id names an earlier task, so map it to the resumed task that kept it.
  keeper (by_child) as materialized (
    select jsonb_object_agg(k.child, k.parent) from level, unnest(kept, keepers) as k (child, parent)
  ),
  holder (id, failed, error_results) as (
    select parent, sum(failed), sum(1 - failed) from (
      select unnest(of_failed), 1 from level union all select unnest(of_errors), 0 from level
    ) as bad (parent, failed) group by parent
    union all
    select coalesce(((select by_child from keeper) ->> holder.id::text)::uuid,
      (select t.parent_id from taskledger.tasks t where t.id = holder.id)), failed, error_results
    from holder where holder.id <> task_id
  )
  select id, sum(failed)::integer, sum(error_results)::integer, (select max(seen) <= at_most from level)
  from (select * from holder union all select task_id, 0, 0) as each
  group by id
$$;

comment on function taskledger._count_below is
  'Internal: counts the failures and error results below a task, and below each branch that has any.';

-- sql/functions/messages/message_hash.sql
-- A path with no dot stands for the whole value.
create or replace function taskledger._message_hash(value json) returns text
language sql immutable
return coalesce(taskledger._unique_key('message', value::text), '');

comment on function taskledger._message_hash is
  'Internal: the same for equal messages, however they are written.';

-- sql/functions/operator/bulk/sort_out.sql
-- The preview's count and the change itself both call this, so they follow the same rules.
create or replace function taskledger._sort_out(ids uuid[], action text, any_status boolean)
returns table (id uuid, outcome text, reason text, above uuid[])
language sql stable set jit = off set enable_seqscan = off as $$
  select s.id, s.outcome, s.reason, case when s.reason is null and s.parent_step is not null
    then array(select w.id from taskledger._awaiting(s.parent_id) w) end
  from (
    select t.id, t.parent_id, t.parent_step,
      case
        when t.undo_of is not null and t.finished_at is not null then 'failed undo'
        when t.is_error and t.status = 'completed' then 'error result'
        else t.status
      end as outcome,
      case
        when action = 'proceed' then
          case when t.waiting_for is distinct from 'diverged' or t.finished_at is not null then 'notDiverged' end
        when action = 'cancel' then case
          when t.status = 'cancelled' then 'alreadyCancelled'
          when t.finished_at is not null then 'finished'
          when t.undo_of is not null then 'undo'
          when t.root_id is not null
            and (select r.undo_of is not null from taskledger.tasks r where r.id = t.root_id) then 'undo'
        end
        when t.finished_at is null then 'unfinished'
        when not any_status and t.status = 'completed' and not t.is_error then 'succeeded'
        -- An undo that was cut short has failed, whatever its status.
        when not any_status and t.status = 'cancelled' and t.undo_of is null then 'cancelled'
        when (select true from taskledger.tasks r where r.retry_of = t.id limit 1) then 'retried'
        when t.undo_of is not null and not taskledger._is_open_undo(t) then 'closedUndo'
        when t.tool not in (select name from taskledger.tools where runs_on_worker) then 'noWorker'
        when t.parent_step is not null and taskledger._was_run_again(t.id, t.parent_id) then 'parentRetried'
        when action = 'retry' then null
        when t.undo_of is null and taskledger._is_undone(t) then 'undone'
        when taskledger._resume_refusal(t.id) is not null then 'notResumable'
      end as reason
    from taskledger.tasks t where t.id = any (ids)
    offset 0
  ) as s
$$;

comment on function taskledger._sort_out is
  'Internal: for each task, why a bulk cancel, retry, resume or proceed leaves it out, or else the ancestors that called it.';

-- sql/functions/operator/common_errors.sql
create or replace view taskledger.common_errors as
with trouble (tool, kind, message, finished_at) as (
  select t.tool, 'backing off', taskledger._trouble_of(t), null::timestamptz
  from taskledger.tasks t
  where t.wake_at is not null and taskledger._is_in_phase(t, 'backing off')
  union all
  select t.tool, 'diverged', taskledger._trouble_of(t), null
  from taskledger.divergences d join taskledger.tasks t on t.id = d.task_id
  where taskledger._is_in_phase(t, 'diverged')
  union all
  select t.tool, 'stuck undo', taskledger._trouble_of(t), null
  from taskledger._stuck_undos u join taskledger.tasks t using (id)
  union all
  select ended.* from taskledger.task_events e
  cross join lateral (
    select t.tool, case t.status when 'failed' then 'failed' else 'error result' end,
      taskledger._trouble_of(t), t.finished_at
    from taskledger.tasks t
    where t.id = e.task_id and t.finished_at >= taskledger._recent_since()
      and taskledger._is_unresolved(t)
    offset 0
  ) as ended
  -- An error result always has a message, so most successes need no look at their task.
  where e.at >= taskledger._recent_since()
    and (e.event = 'failed' or (e.event = 'completed' and e.message is not null))
),
-- Finding the cause is the slow part, so it is done once for each message.
worded as (
  select tool, kind, message collate "C" as message, count(*) as tasks, max(finished_at) as finished_at
  from trouble group by 1, 2, 3
)
select
  tool,
  kind,
  (case when count(*) = 1 then left(min(message), 200) else cause end) collate "default" as message,
  sum(tasks)::bigint as tasks,
  cause,
  max(finished_at) as last_finished_at
from (select *, taskledger._cause(message collate "default") as cause from worded offset 0) as caused
group by tool, kind, cause;

comment on view taskledger.common_errors is
  'By cause: the tasks that are backing off or have diverged, stuck undos, and the tasks that ended badly in the last hour and were not run again.';
comment on column taskledger.common_errors.tool is 'The name of the tool.';
comment on column taskledger.common_errors.kind is 'backing off, diverged, stuck undo, failed or error result.';
comment on column taskledger.common_errors.message is
  'The first 200 characters of the message if all have the same one, and otherwise the cause.';
comment on column taskledger.common_errors.tasks is 'How many tasks have it.';
comment on column taskledger.common_errors.cause is
  'The message, with … for its ids, numbers and other values. The filter `cause` takes it.';
comment on column taskledger.common_errors.last_finished_at is
  'For failures and error results, when the latest one ended.';

-- sql/functions/operator/descendants.sql
-- A level at a time is one index scan, however wide the level is.
create or replace function taskledger._descendants(task_id uuid) returns setof uuid
language sql stable rows 100 set jit = off set enable_seqscan = off as $$
  with recursive level (ids, resumed, depth) as (
    select array[t.id], case when t.origin_id is not null then array[t.id] end, 0
    from (select task_id as id, (select origin_id from taskledger.tasks where id = task_id)) as t
    union all
    select next.*, level.depth + 1 from level cross join lateral (
      select array_agg(c.id), array_agg(c.id) filter (where c.is_resumed)
      from taskledger._children_of(level.ids, level.resumed) c
    ) as next
    where level.ids is not null
  )
  select unnest(ids) from level where depth > 0
$$;

comment on function taskledger._descendants is
  'Internal: the ids of all the tasks below a task, at any depth, with those that a resume has kept.';

-- sql/functions/operator/queue_stats.sql
create or replace view taskledger.queue_stats as
with unfinished as (
  select
    tool,
    count(queued_at) as depth,
    count(worker) as running,
    count(*) filter (where queued_at is null and worker is null) as waiting,
    count(*) filter (where wake_at is not null and taskledger._phase(t) = 'backing off')
      as backing_off,
    count(*) filter (where waiting_for = 'diverged') as diverged,
    date_trunc('milliseconds', now() - min(taskledger._ready_since(queued_at, updated_at)))
      as oldest_wait
  from taskledger.tasks t
  where (finished_at is null and worker is null) or worker is not null -- an index for each
  group by tool
),
recent as (
  select
    tool,
    count(*) filter (where outcome <> 'failed') as recent_completions,
    count(*) filter (where outcome = 'failed') as recent_failures,
    count(*) filter (where outcome = 'error result') as recent_error_results
  from taskledger._recent_outcomes
  group by tool
),
-- Read in a subquery, so that only those who select its column pay for it.
commonest as materialized (
  select distinct on (tool) tool, message from taskledger.common_errors
  order by tool, tasks desc, message
)
select
  tool,
  coalesce(depth, 0) as depth,
  coalesce(running, 0) as running,
  coalesce(waiting, 0) as waiting,
  oldest_wait,
  coalesce(recent_completions, 0) as recent_completions,
  coalesce(recent_failures, 0) as recent_failures,
  (select count(*) from taskledger.workers w
    where tool = any (w.tools) and w.alive_until > now()) as live_workers,
  coalesce(backing_off, 0) as backing_off,
  coalesce(recent_error_results, 0) as recent_error_results,
  (select c.message from commonest c (name, message) where c.name = tool) as commonest_error,
  coalesce(diverged, 0) as diverged,
  coalesce(stuck.undos, 0) as stuck_undos
from (select name as tool from taskledger.tools) as known
full join unfinished using (tool)
full join recent using (tool)
left join (select tool, count(*) as undos from taskledger._stuck_undos group by tool) as stuck
  using (tool);

comment on view taskledger.queue_stats is 'Each tool''s queue.';
comment on column taskledger.queue_stats.tool is 'The name of the tool.';
comment on column taskledger.queue_stats.depth is 'Tasks that are ready and have no worker yet.';
comment on column taskledger.queue_stats.running is 'Tasks that a worker holds.';
comment on column taskledger.queue_stats.waiting is
  'Tasks that wait for a time, an answer, a signal or an outside worker.';
comment on column taskledger.queue_stats.oldest_wait is
  'How long the oldest ready task has waited.';
comment on column taskledger.queue_stats.recent_completions is 'Tasks completed in the last hour.';
comment on column taskledger.queue_stats.recent_failures is 'Tasks failed in the last hour.';
comment on column taskledger.queue_stats.live_workers is 'Workers that serve the tool now.';
comment on column taskledger.queue_stats.backing_off is
  'Of those that wait, the tasks that pause before another try.';
comment on column taskledger.queue_stats.recent_error_results is
  'Of those completed in the last hour, the tasks whose result is an error.';
comment on column taskledger.queue_stats.diverged is
  'Of those that wait, the tasks whose code no longer fits their journals.';
comment on column taskledger.queue_stats.commonest_error is
  'The tool''s commonest message in common_errors.';
comment on column taskledger.queue_stats.stuck_undos is
  'Undos that have failed and wait for an operator, have waited a minute for earlier work, or have not ended in an hour.';

-- sql/functions/operator/task_overview.sql
create or replace view taskledger.task_overview as
select
  t.id,
  t.tool,
  t.owner,
  t.status,
  taskledger._phase(t) as phase,
  case
    when t.queued_at is not null then coalesce(
      taskledger._why_unserved(t.tool),
      taskledger._held_back(t.tool, t.owner, t.arguments),
      -- The subquery names no task, so it runs once for a whole list.
      case when t.tool not in (
        select unnest(w.tools) from taskledger.workers w
        left join (
          select r.worker, count(*) as held from taskledger.tasks r
          where r.worker is not null group by r.worker
        ) as running on running.worker = w.id
        where w.alive_until > now() and w.claim_error is null
          and coalesce(running.held, 0) < w.concurrency
      ) then 'every slot of its workers is busy' end)
    when t.waiting_for = 'diverged' then (
      select d.cause from taskledger.divergences d where d.task_id = t.id)
    when t.waiting_for = 'earlier' then taskledger._earlier_work(t)
    when t.lease_until < now() then 'its worker has stopped renewing the lease'
    when t.has_undo or t.has_messages or (t.has_children and t.finished_at is not null) then coalesce(
      taskledger._afterword(t.id),
      case when t.is_error then 'the tool returned an error result' end)
    when t.is_error then 'the tool returned an error result'
  end as note,
  t.progress,
  t.total,
  t.status_message,
  t.attempt,
  t.worker,
  date_trunc('second', now() - t.created_at) as age,
  t.last_error,
  t.wake_at,
  t.created_at,
  t.finished_at,
  t.retry_of,
  t.parent_id,
  t.schedule,
  t.is_error,
  t.undo_of,
  case when t.has_undo then taskledger._latest_undo(t.id) ->> 'state' end as undo,
  case when t.has_undo then (taskledger._latest_undo(t.id) ->> 'taskId')::uuid end as undo_id,
  case when t.has_messages then taskledger._unreceived(t.id) else 0 end as unreceived_messages
from taskledger.tasks t;

comment on view taskledger.task_overview is 'One readable row for each task.';
comment on column taskledger.task_overview.id is 'The task.';
comment on column taskledger.task_overview.tool is 'The name of the tool.';
comment on column taskledger.task_overview.owner is 'The caller that it belongs to.';
comment on column taskledger.task_overview.status is
  'working, input_required, completed, failed or cancelled.';
comment on column taskledger.task_overview.phase is
  'queued, scheduled, running, backing off, sleeping, waiting for an answer, waiting for a signal, waiting for a message, waiting for children, waiting for its turn, waiting for earlier work, waiting for an outside worker, diverged, finished or expired.';
comment on column taskledger.task_overview.note is
  'Something that needs attention, such as that no live worker serves the tool, that claims fail, that every slot is busy, the pause or limit that holds it back, why it has diverged, how far its undo has got, or that it never received a message.';
comment on column taskledger.task_overview.progress is
  'The latest progress that the handler reported.';
comment on column taskledger.task_overview.total is 'What progress counts up to.';
comment on column taskledger.task_overview.status_message is 'The message that clients see.';
comment on column taskledger.task_overview.attempt is 'The number of the latest attempt.';
comment on column taskledger.task_overview.worker is 'The worker that holds it now.';
comment on column taskledger.task_overview.age is 'The time since it was created.';
comment on column taskledger.task_overview.last_error is 'The latest error of any attempt.';
comment on column taskledger.task_overview.wake_at is
  'When its start time, backoff, sleep or time-out is due.';
comment on column taskledger.task_overview.created_at is 'When it was created.';
comment on column taskledger.task_overview.finished_at is 'When its status became final.';
comment on column taskledger.task_overview.retry_of is 'The finished task that it repeats.';
comment on column taskledger.task_overview.parent_id is 'The task that started it.';
comment on column taskledger.task_overview.schedule is 'The schedule that started it.';
comment on column taskledger.task_overview.is_error is 'It ended with an error result.';
comment on column taskledger.task_overview.undo_of is 'The task whose steps it undoes.';
comment on column taskledger.task_overview.undo is
  'undoing, undone or failed. Null if it has had nothing to undo.';
comment on column taskledger.task_overview.undo_id is 'The latest task that undoes it.';
comment on column taskledger.task_overview.unreceived_messages is
  'How many messages it has accepted, and will never receive.';

-- sql/functions/operator/timeline.sql
create or replace function taskledger._bar(state text, since timestamptz, until timestamptz) returns json
language sql stable
return json_build_object('state', state,
  'from', date_part('epoch', since) * 1000, 'to', date_part('epoch', greatest(since, until)) * 1000);

comment on function taskledger._bar is
  'Internal: one bar of a timeline, with its times in milliseconds since 1970.';

-- Of more than `at_most` stretches, neighbours are joined under the state of the longest. The
-- totals stay exact.
create or replace function taskledger._time_spent(id uuid, at_most integer, out bars json, out totals json)
language sql stable set jit = off set enable_seqscan = off as $$
  with change as (
    select e.id, e.event, e.at, lead(e.event) over w as next, lead(e.at) over w as next_at
    from taskledger.task_events e
    where e.task_id = _time_spent.id and e.event in ('created', 'started', 'resumed', 'waiting',
      'woken', 'released', 'diverged', 'proceeded', 'retrying', 'lease_lapsed')
    window w as (order by e.id)
  ),
  stretch as (
    select c.at, greatest(c.at, coalesce(c.next_at, t.finished_at, now())) as until,
      ntile(at_most) over (order by c.id) as part,
      case
        when c.event in ('started', 'resumed') then 'running'
        when c.event in ('waiting', 'diverged') then 'waiting'
        when c.event = 'retrying' then 'backing off'
        -- Only a task that was not in the queue is woken.
        when c.next = 'woken' or (c.next is null and t.finished_at is null and t.queued_at is null)
          then case c.event when 'lease_lapsed' then 'backing off' else 'waiting' end
        else 'queued'
      end as state
    from change c, taskledger.tasks t where t.id = _time_spent.id
  )
  select
    (select coalesce(json_agg(bar order by part), '[]') from (
      select part, taskledger._bar((array_agg(state order by until - at desc))[1], min(at), max(until)) as bar
      from stretch group by part) as joined),
    (select coalesce(json_object_agg(state, ms), '{}') from (
      select state, date_part('epoch', sum(until - at)) * 1000 as ms from stretch group by state) as summed)
$$;

comment on function taskledger._time_spent is
  'Internal: when a task was queued, running, waiting and backing off, by its history.';

-- With up to `at_most` steps, waits and children, each gets a row. With more, only `at_most` / 3
-- do: those that failed, are unfinished or took longest. The rest are merged into rows between
-- them.
create or replace function taskledger._timeline(id uuid, at_most integer)
returns table (
  kind text, name text, last_name text, child_id uuid, count integer, failed integer, state text, bars json
)
language sql stable set jit = off set enable_seqscan = off as $$
  with task as materialized (
    select t.created_at, coalesce(t.finished_at, now()) as until,
      case when t.finished_at is null then 'waiting' else 'unfinished' end as open
    from taskledger.tasks t where t.id = _timeline.id
  ),
  entry as materialized (
    select s.kind, s.name, s.state, s.started_at, s.created_at, s.settled_at, s.later_tries,
      s.blamed or s.next_calls is not null as went_wrong
    from taskledger.task_steps s
    where s.task_id = _timeline.id
      and s.kind in ('step', 'failure', 'sleep', 'signal', 'question', 'message', 'children')
  ),
  try (name, state, since, until) as materialized (
    select name, case kind when 'step' then 'done' else 'failed' end,
      -- A ctx.transaction began at settled_at. For a step from 0.1.0, settled_at is only when its
      -- write began, so a gap under 100 ms is ignored.
      coalesce(started_at, case when kind = 'step' and settled_at < created_at - interval '100 ms'
        then settled_at end, created_at), created_at
    from entry where kind in ('step', 'failure')
    union all
    select name, 'failed', later_tries[n], later_tries[n + 1]
    from entry, generate_series(1, cardinality(later_tries), 2) as n where later_tries is not null
    union all
    select name, 'backing off', task.until, task.until
    from entry, task where kind = 'failure' and state = task.open
    union all
    select r.name, 'running', r.since, now() from taskledger.running_steps r where r.task_id = _timeline.id
  ),
  child as not materialized (
    select c.id, c.tool, c.parent_step, c.parent_index, c.status, c.created_at,
      c.status = 'failed' or c.is_error as has_failed, coalesce(c.finished_at, now()) as until
    from taskledger.tasks c where c.parent_id = _timeline.id
  ),
  -- The others can have no row of their own, and are only counted.
  notable_child as materialized (
    select * from child order by has_failed desc, until - created_at desc, parent_index limit at_most + 1
  ),
  item (kind, name, child_id, place, state, has_failed, since, until, count, failed) as (
    select 'step', name, null::uuid, null::integer, (array_agg(state order by until desc))[1],
      bool_or(state = 'failed'), min(since), max(until), 1, null::bigint
    from try group by name
    union all
    select kind, name, null, null,
      case when state = 'waiting' then task.open when went_wrong then 'failed' else replace(state, '_', ' ') end,
      went_wrong, entry.created_at, coalesce(settled_at, task.until), 1, null
    from entry, task
    where kind not in ('step', 'failure')
      -- Children have rows of their own, unless they are removed or belong to an earlier task.
      and (kind <> 'children' or (select true from child where parent_step = entry.name limit 1) is null)
    union all
    select 'child', coalesce(parent_step || '[' || parent_index || '] ', '') || tool, c.id, parent_index,
      case when status = 'completed' and has_failed then 'error result' else status end,
      has_failed, created_at, until, 1, null
    from notable_child c
    union all
    select 'children', '', null, null, 'several', false, min(created_at), max(until), count(*),
      count(*) filter (where has_failed)
    from child where child.id not in (select c.id from notable_child c) having count(*) > 0
  ),
  own as materialized (
    select item.*, item.until < task.created_at and child_id is null and state <> 'several' as is_copied from item, task
  ),
  ranked as (
    select *, count(*) over () <= at_most or row_number() over (
      order by state = 'several', state in ('running', 'waiting', 'backing off') desc, state in ('failed', 'error result') desc,
        has_failed desc, until - since desc, place) <= at_most / 3 as is_alone
    from own where not is_copied
  ),
  placed as (
    select *, kind = 'child' or state = 'several' as is_child, row_number() over w as nth, count(*) filter (where is_alone) over w as after
    from ranked window w as (order by since, place, name, child_id)
  ),
  lane as (
    select case when count(*) = 1 then min(kind) when is_child then 'children' else 'calls' end as kind,
      (array_agg(name order by nth))[1] as name, (array_agg(name order by nth desc))[1] as last_name,
      case count(*) when 1 then min(child_id::text)::uuid end as child_id, sum(count) as count,
      sum(coalesce(failed, (state in ('failed', 'error result'))::integer)) as failed,
      case count(*) when 1 then min(state) else 'several' end as state,
      min(since) as since, max(until) as until, min(nth) as nth
    from placed group by is_alone, is_child, case when is_alone or not is_child then after end
  )
  select kind, name, last_name, child_id, count::integer, failed::integer, state, bars from (
    select kind, name, last_name, child_id, count, failed, state, nth, coalesce(case
      when kind = 'step' then (
        select json_agg(taskledger._bar(try.state, try.since, try.until) order by try.until)
        from try where try.name = lane.name)
      when kind = 'child' then (
        select bars from taskledger._time_spent(child_id, 20) where json_array_length(bars) > 0)
    end, json_build_array(taskledger._bar(state, greatest(since, task.created_at), lane.until))) as bars
    from lane, task
    union all
    select 'copied', '', '', null, count(*), 0, 'done', 0, '[]' from own where is_copied having count(*) > 0
  ) as lanes order by nth
$$;

comment on function taskledger._timeline is
  'Internal: the rows of a task''s timeline.';

-- sql/functions/operator/tree_summary.sql
-- After one wide map the planner expects every task to have as many children, hence the settings.
create or replace function taskledger._tree_summary(
  task_id uuid, children integer, nodes integer, counted integer
) returns table (
  level integer, id uuid, parent_id uuid, step text, index integer, tool text, status text,
  is_error boolean, status_message text, counts json, error_results integer, below json
)
language sql stable set jit = off set enable_seqscan = off as $$
  with recursive below as materialized (select * from taskledger._count_below(task_id, counted)),
  node as (
    select 0 as level, task_id as id, '{}'::bigint[] as path
    union all
    select node.level + 1, c.id, node.path || c.place
    from node cross join lateral (
      select id, row_number() over (order by is_bad desc, created_at, parent_index) as place from (
        select id, created_at, parent_index,
          status = 'failed' or is_error or id in (select b.id from below b) as is_bad
        from taskledger.tasks where parent_id = node.id
        order by is_bad desc, status = 'input_required' desc, status = 'working' desc,
          created_at, parent_index
        limit children) as listed
    ) as c
  )
  select level, t.id, t.parent_id, t.parent_step, t.parent_index, t.tool, t.status, t.is_error,
    left(t.status_message, 200), own.counts, own.error_results,
    json_build_object('failed', coalesce(b.failed, 0), 'errorResults', coalesce(b.error_results, 0),
      'countedAll', (select counted_all from below limit 1))
  from (select * from node limit nodes) as node
  left join below b on b.id = node.id
  cross join lateral (select * from taskledger.tasks where id = node.id offset 0) as t
  cross join lateral (
    select coalesce(json_object_agg(status, tasks), '{}') as counts,
      coalesce(sum(errors) filter (where status = 'completed'), 0)::integer as error_results
    from (
      select status, count(*) as tasks, count(*) filter (where is_error) as errors
      from taskledger.tasks where parent_id = t.id group by status) as by_status
  ) as own
  order by path
$$;

comment on function taskledger._tree_summary(uuid, integer, integer, integer) is
  'Internal: the top of a task''s tree, with each listed task''s children counted by status, and the failures below it.';

-- sql/functions/questions/closed_questions.sql
create or replace view taskledger.closed_questions as
select s.task_id, s.root_id, s.name, taskledger._first_name(s.name, s.request) as first_name,
  s.approvers, t.owner,
  case s.state when 'done' then 'answered' else 'timed_out' end as outcome,
  s.settled_at as closed_at, s.settled_by as answered_by, s.value as answer
from taskledger.task_steps s
join taskledger.tasks t on t.id = s.task_id
where s.kind = 'question' and s.state <> 'waiting'
union all
select s.task_id, s.root_id, s.name, taskledger._first_name(s.name, s.request), s.approvers, t.owner,
  case when s.wake_at <= coalesce(t.finished_at, now()) then 'timed_out' else t.status end,
  least(s.wake_at, t.finished_at), null, null
from taskledger.task_steps s
join taskledger.tasks t on t.id = s.task_id
where s.kind = 'question' and s.state = 'waiting' and (s.wake_at <= now() or t.finished_at is not null)
union all
select w.task_id, w.root_id, w.name, w.first_name, w.approvers, t.owner, 'withdrawn', w.at, null, null
from taskledger.withdrawn_questions w
join taskledger.tasks t on t.id = w.task_id
where not exists (
  select from taskledger.task_steps s where (s.task_id, s.kind, s.name) = (w.task_id, 'question', w.name));

comment on view taskledger.closed_questions is 'The questions that can no longer be answered, and why.';
comment on column taskledger.closed_questions.task_id is 'The task that asked.';
comment on column taskledger.closed_questions.root_id is
  'For a child''s question, the task that the client waited for.';
comment on column taskledger.closed_questions.name is 'The question''s name.';
comment on column taskledger.closed_questions.first_name is
  'The name given to ctx.elicit. It differs if the question was asked again after a refused answer.';
comment on column taskledger.closed_questions.approvers is 'The scope of its approvers, if it had any.';
comment on column taskledger.closed_questions.owner is 'The task''s owner.';
comment on column taskledger.closed_questions.outcome is
  'answered, timed_out, withdrawn by the handler, or the status in which the task ended first.';
comment on column taskledger.closed_questions.closed_at is 'When it closed.';
comment on column taskledger.closed_questions.answered_by is 'Who answered.';
comment on column taskledger.closed_questions.answer is 'The answer''s action and content.';

-- sql/functions/signals/due_waits.sql
-- Each `offset 0` fixes the order of a join, so that a key with no signal costs one index probe.
create or replace function taskledger._due_waits(key text) returns table (task_id uuid, name text)
language sql stable as $$
  select s.task_id, s.name
  from taskledger.signal_keys k
  cross join lateral (
    select s.task_id, s.name from taskledger.task_steps s
    where s.key = k.key and s.state = 'waiting'
      and taskledger._in_time(k.sent_at, k.expires_at, s.keyed_at, s.wake_at)
    offset 0
  ) as s
  cross join lateral (select t.finished_at from taskledger.tasks t where t.id = s.task_id offset 0) as t
  where k.key = _due_waits.key and t.finished_at is null
$$;

comment on function taskledger._due_waits is
  'Internal: the open waits that have yet to get the signal of this key.';

-- sql/functions/task/retry.sql
create or replace function taskledger.retry(id uuid) returns uuid
language sql
return taskledger._retry(id, false, false, null);

comment on function taskledger.retry(uuid) is
  'Starts a new task like a finished one, and returns its id.';

create or replace function taskledger.retry(id uuid, resume boolean) returns uuid
language sql
return taskledger._retry(id, resume, resume, null);

comment on function taskledger.retry(uuid, boolean) is
  'With resume => true, the new task keeps the stored steps, answers and finished children, and runs again what ended the task. Resuming twice returns the same task. It is refused if other calls followed the failure.';

create or replace function taskledger.retry(id uuid, resume boolean, from_step text) returns uuid
language sql
return taskledger._retry(id, resume, resume, from_step);

comment on function taskledger.retry(uuid, boolean, text) is
  'Resumes with what was stored before the step or wait named, and runs that and all after it again.';

-- sql/functions/undo/equal_undo.sql
create or replace function taskledger._equal_undo(task taskledger.tasks) returns uuid
language sql stable
return (
  select u.id from taskledger.tasks u
  where (u.unique_key, u.owner, u.tool) = ('undo ' || task.unique_key, task.owner, task.tool)
    and taskledger._is_open_undo(u)
  limit 1);

comment on function taskledger._equal_undo is
  'Internal: for a task of a unique tool, the open undo of an equal one.';

drop function
  taskledger._apply_retention(double precision,integer),
  taskledger._asking(uuid),
  taskledger._begin_step(uuid,text,integer,text),
  taskledger._cancel_all(uuid[]),
  taskledger._claim(text,integer,integer,integer,text[],text[],text,boolean),
  taskledger._claim_tasks(text,integer,integer,integer,text[],jsonb,text,jsonb,boolean,integer),
  taskledger._commit_step(uuid,text,integer,text,json,integer,integer),
  taskledger._copy_files(uuid,uuid),
  taskledger._copy_journal(uuid,uuid),
  taskledger._enqueue_message(uuid,json),
  taskledger._fail_attempt(uuid,text,integer,text,json,boolean),
  taskledger._follow_ends(uuid[],boolean[],uuid[],uuid[]),
  taskledger._lanes(text[],integer[],text[]),
  taskledger._lock_attempt(uuid,text,integer),
  taskledger._open_questions(uuid),
  taskledger._park(uuid,text,integer,json,boolean),
  taskledger._pick(jsonb),
  taskledger._pick_suspect(text[]),
  taskledger._recover_leases(integer),
  taskledger._renew(text,uuid[],integer[],integer),
  taskledger._retry(uuid,boolean,boolean),
  taskledger._retry_all(uuid[],boolean),
  taskledger._save_step(uuid,text,integer,text,json),
  taskledger._set_status(uuid,text,text),
  taskledger._settle(uuid,text,text,json),
  taskledger._start_children(uuid,text,integer,text,text,text,text[],integer,text),
  taskledger._step_detail(text,json,json,text),
  taskledger._strikes(uuid),
  taskledger._tree_summary(uuid,integer,integer),
  taskledger._use_up_attempt(uuid,text,json,boolean,boolean),
  taskledger._wake_due(text),
  taskledger.send(uuid,json),
  taskledger.send(uuid,jsonb),
  taskledger.send(uuid,text);
