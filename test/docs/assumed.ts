// What the manual's blocks use without defining it: the reader's own code, and what surrounds a
// fragment. Nothing that a reader must import belongs here.
import { pgTable, serial, uuid } from "drizzle-orm/pg-core";
import type { PostgresJsDatabase } from "drizzle-orm/postgres-js";
import type { Hono } from "hono";
import type { Ledger, TaskContext, TaskDefinition, z } from "taskledger";

type Takes<Input extends z.ZodRawShape> = TaskDefinition<z.ZodObject<Input>>;
type Gives<Input extends z.ZodRawShape, Output extends z.ZodRawShape> = TaskDefinition<
  z.ZodObject<Input>,
  z.ZodObject<Output>
>;

const tables = {
  orders: pgTable("orders", { id: serial(), taskId: uuid() }),
  shipments: pgTable("shipments", { id: serial() }),
};

declare global {
  const app: Hono;
  const ctx: TaskContext;
  const db: PostgresJsDatabase;
  const ledger: Ledger;

  const notify: Takes<{ count: z.ZodNumber }>;
  const ocr: Gives<{ url: z.ZodString }, { text: z.ZodString }>;

  const orders: typeof tables.orders;
  const shipments: typeof tables.shipments;

  const cents: number;
  const order: { id: number; taskId: string };
  const url: string;

  const jobs: {
    start(id: string, table: string): Promise<void>;
    isDone(id: string): Promise<boolean>;
    output(id: string): Promise<string>;
  };
  const renderQueue: { add(job: object): Promise<void> };

  function checkFraud(order: object): Promise<void>;
  function hasShipped(order: object): Promise<boolean>;
  function listImages(album: string): Promise<{ name: string }[]>;
  function load(month: string, signal: AbortSignal): Promise<object[]>;
  function pageOnCall(message: string): Promise<void>;
  function pay(order: object, idempotencyKey: string, signal: AbortSignal): Promise<string>;
  function publish(rows: object[], options: { idempotencyKey: string }): Promise<string>;
  function readText(url: string): Promise<string>;
  function refund(order: object, idempotencyKey: string): Promise<void>;
  function resize(image: object, width: number, options: { signal: AbortSignal }): Promise<void>;
}
