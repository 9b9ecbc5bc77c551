CREATE TABLE "taskledger"."api_keys" (
	"id" text PRIMARY KEY NOT NULL,
	"hash" text NOT NULL,
	"owner" text NOT NULL,
	"scopes" text[] DEFAULT '{}' NOT NULL,
	"created_at" timestamp with time zone DEFAULT now() NOT NULL,
	"expires_at" timestamp with time zone,
	"revoked_at" timestamp with time zone,
	CONSTRAINT "api_keys_hash_unique" UNIQUE("hash")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."deliveries" (
	"task_id" uuid NOT NULL,
	"session" text NOT NULL,
	"topic" text NOT NULL,
	"stream" uuid NOT NULL,
	"held_until" timestamp with time zone NOT NULL,
	CONSTRAINT "deliveries_pkey" PRIMARY KEY("task_id","session","topic")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."followers" (
	"task_id" uuid NOT NULL,
	"session" text NOT NULL,
	"progress_token" json,
	CONSTRAINT "followers_pkey" PRIMARY KEY("task_id","session")
);
--> statement-breakpoint
CREATE TABLE "taskledger"."task_events" (
	"id" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "taskledger"."task_events_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"task_id" uuid,
	"at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
	"event" text NOT NULL,
	"status" text,
	"attempt" integer,
	"tool" text,
	"owner" text,
	"actor" text NOT NULL,
	"db_user" text DEFAULT session_user NOT NULL,
	"message" text,
	"detail" json
);
--> statement-breakpoint
CREATE TABLE "taskledger"."task_steps" (
	"task_id" uuid NOT NULL,
	"kind" text NOT NULL,
	"name" text NOT NULL,
	"state" text NOT NULL,
	"message" text,
	"request" json,
	"value" json,
	"created_at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
	"wake_at" timestamp with time zone,
	"settled_at" timestamp with time zone,
	CONSTRAINT "task_steps_pkey" PRIMARY KEY("task_id","kind","name"),
	CONSTRAINT "kind_is_known" CHECK (kind in ('step', 'sleep', 'signal', 'question')),
	CONSTRAINT "state_is_known" CHECK (state in ('waiting', 'done', 'timed_out'))
);
--> statement-breakpoint
CREATE TABLE "taskledger"."tasks" (
	"id" uuid PRIMARY KEY DEFAULT taskledger._new_id() NOT NULL,
	"owner" text DEFAULT 'local' NOT NULL,
	"tool" text NOT NULL,
	"status" text DEFAULT 'working' NOT NULL,
	"status_message" text,
	"attempt" integer DEFAULT 0 NOT NULL,
	"failures" integer DEFAULT 0 NOT NULL,
	"lapses" integer DEFAULT 0 NOT NULL,
	"priority" integer DEFAULT 0 NOT NULL,
	"lease_token" integer,
	"poll_interval_ms" integer DEFAULT 1000 NOT NULL,
	"is_error" boolean DEFAULT false NOT NULL,
	"suspect" boolean DEFAULT false NOT NULL,
	"expired" boolean DEFAULT false NOT NULL,
	"ttl_ms" bigint,
	"created_at" timestamp with time zone DEFAULT now() NOT NULL,
	"updated_at" timestamp with time zone DEFAULT now() NOT NULL,
	"queued_at" timestamp with time zone DEFAULT now(),
	"wake_at" timestamp with time zone,
	"lease_until" timestamp with time zone,
	"deadline_at" timestamp with time zone,
	"finished_at" timestamp with time zone,
	"expires_at" timestamp with time zone,
	"progress" double precision,
	"total" double precision,
	"progress_at" timestamp with time zone,
	"worker" text,
	"waiting_for" text,
	"last_error" text,
	"created_by" text,
	"idempotency_key" text,
	"retry_of" uuid,
	"scopes" text[] DEFAULT '{}' NOT NULL,
	"arguments" json DEFAULT '{}' NOT NULL,
	"result" json,
	"error" json,
	CONSTRAINT "status_is_known" CHECK (status in ('working', 'input_required', 'completed', 'failed', 'cancelled')),
	CONSTRAINT "state_fits_status" CHECK (case when status in ('working', 'input_required')
        then num_nonnulls(finished_at, expires_at, result, error) = 0 and not expired
          and num_nonnulls(queued_at, wake_at, worker) <= 1
        else finished_at is not null and num_nonnulls(queued_at, wake_at, worker) = 0 end)
);
--> statement-breakpoint
CREATE TABLE "taskledger"."tools" (
	"name" text PRIMARY KEY NOT NULL,
	"max_attempts" integer,
	"backoff_ms" bigint,
	"deadline_ms" bigint,
	"ttl_ms" bigint,
	"poll_interval_ms" integer,
	"priority" integer,
	"concurrency" integer,
	"runs_on_worker" boolean NOT NULL
);
--> statement-breakpoint
CREATE TABLE "taskledger"."workers" (
	"id" text PRIMARY KEY NOT NULL,
	"tools" text[] DEFAULT '{}' NOT NULL,
	"concurrency" integer NOT NULL,
	"started_at" timestamp with time zone DEFAULT now() NOT NULL,
	"alive_until" timestamp with time zone NOT NULL
);
--> statement-breakpoint
ALTER TABLE "taskledger"."deliveries" ADD CONSTRAINT "deliveries_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."followers" ADD CONSTRAINT "followers_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "taskledger"."task_steps" ADD CONSTRAINT "task_steps_task_id_tasks_id_fk" FOREIGN KEY ("task_id") REFERENCES "taskledger"."tasks"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "deliveries_by_stream" ON "taskledger"."deliveries" USING btree ("stream");--> statement-breakpoint
CREATE INDEX "followers_by_session" ON "taskledger"."followers" USING btree ("session");--> statement-breakpoint
CREATE INDEX "task_events_by_task" ON "taskledger"."task_events" USING btree ("task_id");--> statement-breakpoint
CREATE INDEX "task_events_by_time" ON "taskledger"."task_events" USING brin ("at") WITH (autosummarize=on);--> statement-breakpoint
CREATE INDEX "tasks_queue" ON "taskledger"."tasks" USING btree ("tool","owner","priority" DESC NULLS FIRST,"queued_at") WHERE queued_at is not null and not suspect;--> statement-breakpoint
CREATE INDEX "tasks_suspects" ON "taskledger"."tasks" USING btree ("queued_at") WHERE queued_at is not null and suspect;--> statement-breakpoint
CREATE INDEX "tasks_timers" ON "taskledger"."tasks" USING btree ("wake_at") WHERE wake_at is not null;--> statement-breakpoint
CREATE INDEX "tasks_running" ON "taskledger"."tasks" USING btree ("tool") WHERE worker is not null;--> statement-breakpoint
CREATE INDEX "tasks_pending" ON "taskledger"."tasks" USING btree ("owner","deadline_at") WHERE finished_at is null and worker is null;--> statement-breakpoint
CREATE INDEX "tasks_expiry" ON "taskledger"."tasks" USING btree ("expired","expires_at") WHERE expires_at is not null;--> statement-breakpoint
CREATE INDEX "tasks_by_owner" ON "taskledger"."tasks" USING btree ("owner","id") WHERE not expired;--> statement-breakpoint
CREATE INDEX "tasks_by_rare_status" ON "taskledger"."tasks" USING btree ("status","id") WHERE status in ('input_required', 'failed', 'cancelled');--> statement-breakpoint
CREATE UNIQUE INDEX "tasks_idempotency" ON "taskledger"."tasks" USING btree ("owner","tool","idempotency_key") WHERE idempotency_key is not null and not expired;