import type { FC } from "hono/jsx";
import { stringifyExact } from "../../exact-json.js";
import { parseFileUri } from "../../files/names.js";
import type { Mounted } from "../layout.js";
import { Bounded, Data, Link, MOST_SHOWN, RawJson, Text } from "./data.js";
import { fileUrl } from "./files.js";

/** A part of a result. SQL can store one with fields missing, or of the wrong type. */
interface Block {
  type: string;
  mimeType: string;
  text?: string;
  base64?: string;
  uri?: string;
  name?: string;
  description?: string;
}

const MOST_BLOCKS = 50;
/** What a browser can show without running any of it. An SVG's scripts do not run in an <img>. */
export const MEDIA = /^(image\/(png|jpeg|gif|webp|avif|svg\+xml)|audio\/[\w.-]+)$/;

export function blocksOf(result: unknown): Block[] {
  const { content } = Object(result);
  return (Array.isArray(content) ? content : []).map((block) => {
    const fields = { ...block, ...block?.resource };
    const string = (name: string) => (typeof fields[name] === "string" ? fields[name] : undefined);
    return {
      type: String(block?.type),
      mimeType: string("mimeType") ?? "",
      text: string("text"),
      base64: string("data") ?? string("blob"),
      uri: string("uri"),
      name: string("title") ?? string("name"),
      description: string("description"),
    };
  });
}

/** `url` is the task's page. */
export const Result: FC<Mounted & { url: string; result: unknown }> = ({ base, url, result }) => {
  const { structuredContent } = Object(result);
  const asText = structuredContent === undefined ? undefined : stringifyExact(structuredContent);
  const blocks = blocksOf(result);
  const most = Math.max(1000, Math.floor(MOST_SHOWN / blocks.length));
  const download = `${url}/result.json`;
  return (
    <section id="result" class="content">
      <h2>Result</h2>
      {blocks.length === 0 && asText === undefined && <p class="muted">It has no content.</p>}
      <Bounded name="Result">
        {blocks.slice(0, MOST_BLOCKS).map((block, index) =>
          // A tool repeats its structured content as text, for clients that know only text.
          asText !== undefined && block.text === asText ? null : (
            <Content base={base} block={block} most={most} download={`${url}/content/${index}`} />
          ),
        )}
        {blocks.length > MOST_BLOCKS && (
          <p>
            <a href={download}>Download all {blocks.length.toLocaleString("en")} parts</a>
          </p>
        )}
        {asText !== undefined && <Data value={structuredContent} download={download} />}
      </Bounded>
      <RawJson value={result} download={download} />
    </section>
  );
};

const Content: FC<Mounted & { block: Block; most: number; download: string }> = ({
  base,
  block: { type, mimeType, text, base64, uri, name, description },
  most,
  download,
}) => (
  <div>
    {uri !== undefined && (
      <p>
        <Resource base={base} uri={uri} text={(name ?? uri).slice(0, most)} />{" "}
        <small class="muted">
          {[name && uri, description].filter(Boolean).join(" · ").slice(0, most)}
        </small>
      </p>
    )}
    {text !== undefined && <Text text={text} most={most} download={download} />}
    {base64 !== undefined && <Media mimeType={mimeType} download={download} />}
    {(uri ?? text ?? base64) === undefined && <p class="muted">A part of the type {type}</p>}
  </div>
);

const Resource: FC<Mounted & { uri: string; text: string }> = ({ base, uri, text }) => {
  const file = parseFileUri(uri.toWellFormed());
  return file ? <a href={fileUrl(base, file)}>{text}</a> : <Link uri={uri} text={text} />;
};

const Media: FC<{ mimeType: string; download: string }> = ({ mimeType, download }) => (
  <p>
    {!MEDIA.test(mimeType) ? null : mimeType.startsWith("image/") ? (
      <img src={download} alt="Returned by the tool" />
    ) : (
      // biome-ignore lint/a11y/useMediaCaption: a tool's audio comes with none
      <audio src={download} controls preload="none" />
    )}
    <a href={download}>Download {mimeType || "the data"}</a>
  </p>
);
