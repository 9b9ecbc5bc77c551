import { sql } from "drizzle-orm";
import { bigint, customType, index } from "drizzle-orm/pg-core";
import { instant, json, taskledger } from "./columns.js";

const bytes = customType<{ data: Uint8Array }>({ dataType: () => "bytea" });
const whole = (name: string) => bigint(name, { mode: "number" });

export const seals = taskledger.table(
  "seals",
  {
    position: whole("position").primaryKey(),
    size: whole("size").notNull(),
    at: instant("at").notNull(),
    issued: whole("issued").notNull(),
    firstEvent: whole("first_event"),
    lastEvent: whole("last_event"),
    open: json("open").$type<[first: number, last: number][]>().notNull(),
    peaks: bytes("peaks").notNull(),
    leaves: bytes("leaves").notNull(),
    saltKeys: whole("salt_keys").array().notNull(),
    salts: bytes("salts").notNull(),
  },
  () => [
    index("seals_by_event")
      .using("gist", sql`int8range(first_event, last_event, '[]')`)
      .where(sql`first_event is not null`),
  ],
);
