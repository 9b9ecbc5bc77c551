// The tools that the scenarios on tools and on the transport call.
import { setTimeout as delay } from "node:timers/promises";
import { defineTask, defineTool, type ToolResult, z } from "taskledger";

type Block = ToolResult["content"][number];

const words: Block = { type: "text", text: "Some words" };
const image: Block = {
  type: "image",
  mimeType: "image/gif",
  data: "R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs=",
};
const audio: Block = {
  type: "audio",
  mimeType: "audio/wav",
  data: "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=",
};
const resource: Block = {
  type: "resource",
  resource: { uri: "test://note", mimeType: "text/plain", text: "A note" },
};

// As tasks, so that each kind of content makes the trip through Postgres.
function returning(name: string, ...content: Block[]) {
  return defineTask({
    name,
    description: `Returns ${content.map(({ type }) => type).join(", ")}`,
    taskSupport: "optional",
    handler: () => ({ content }),
  });
}

export const simpleText = returning("test_simple_text", words);
export const imageContent = returning("test_image_content", image);
export const audioContent = returning("test_audio_content", audio);
export const embeddedResource = returning("test_embedded_resource", resource);
export const mixedContent = returning("test_multiple_content_types", words, image, resource);

export const errorHandling = defineTask({
  name: "test_error_handling",
  description: "Throws",
  taskSupport: "optional",
  retry: { maxAttempts: 1 },
  handler() {
    throw new Error("This tool always fails");
  },
});

// Inline, since a task's reports are coalesced and the scenario counts them.
export const withProgress = defineTool({
  name: "test_tool_with_progress",
  description: "Reports its progress three times",
  async handler(_, ctx) {
    for (const progress of [0, 50, 100]) {
      await ctx.progress({ progress, total: 100 });
      await delay(50);
    }
    return "Done";
  },
});

export const silent = defineTool({
  name: "test_logging_tool",
  description: "Sends no log messages",
  handler: () => "Done",
});

export const routed = defineTool({
  name: "test_routed",
  description: "Has an argument that clients repeat in a header",
  input: z.object({ region: z.string().meta({ "x-mcp-header": "Region" }) }),
  handler: ({ region }) => region,
});

const address = z
  .object({ street: z.string(), city: z.string() })
  .partial()
  .meta({ id: "address", $anchor: "addressDef" });

export const jsonSchema = defineTool({
  name: "json_schema_2020_12_tool",
  description: "Has an input schema with keywords of JSON Schema 2020-12",
  input: z
    .strictObject({
      name: z.string(),
      address,
      contactMethod: z.enum(["phone", "email"]),
      phone: z.string(),
      email: z.string(),
    })
    .partial()
    .meta({
      allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
      if: { properties: { contactMethod: { const: "phone" } }, required: ["contactMethod"] },
      // biome-ignore lint/suspicious/noThenProperty: a keyword of JSON Schema
      then: { required: ["phone"] },
      else: { required: ["email"] },
    }),
  handler: ({ name }) => `Noted ${name ?? "a contact"}`,
});
