// The content of files: previews and downloads. A browser cannot send the token with an image or a download, so
// a POST checks the price and gives an address that opens only that one thing, for a short time.
import * as v from "valibot";
import type { Browser } from "../../api/browser.ts";
import { exportSnapshot } from "../../api/export.ts";
import type { LeftOut } from "../../api/snapshots.ts";
import { trimAbove } from "../../base/allocator.ts";
import { KiB, MiB } from "../../base/buffers.ts";
import { FirnError, OfflineError } from "../../base/errors.ts";
import { printable } from "../../base/text.ts";
import { partsOf } from "../../browse/snapshot_files.ts";
import { baseName } from "../../files/names.ts";
import type { Visit } from "../../repository/tree/tree_reader.ts";
import { get, post, Text } from "../route.ts";
import type { Site } from "../site.ts";
import { pathFrom, PLACE } from "./browse.ts";

type EntryAddress = Record<keyof typeof PLACE, string>;

export type Preview =
  | { kind: "image"; url: string }
  | { kind: "text"; text: string; isCut: boolean }
  | { kind: "none" };

const MAX_TEXT_BYTES = 128 * KiB;
const MAX_IMAGE_BYTES = 50 * MiB;
const DOWNLOAD_MEMORY = 150 * MiB;
/** The one control character that text holds, as in a log with colours. */
const ESCAPE = "\x1b";

/** An SVG runs no script inside an `img`. Opened by itself it is saved, like every other file. */
const IMAGE_TYPES = new Map([
  ...["png", "jpeg", "gif", "webp", "avif", "bmp"].map((ending) => [ending, `image/${ending}`] as const),
  ["jpg", "image/jpeg"],
  ["svg", "image/svg+xml"],
]);

function attachment(name: string, type = "application/octet-stream"): Record<string, string> {
  const encoded = encodeURIComponent(printable(name)).replace(
    /['()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16)}`,
  );
  return {
    "content-type": type,
    "content-disposition": `attachment; filename*=UTF-8''${encoded}`,
    "content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
  };
}

/**
 * A failure breaks the download off, so that it never passes for whole. The list of jobs tells why.
 * Each part lasts only until the next is asked for, so none is read ahead.
 */
function bodyOf(
  site: Site,
  { repository }: EntryAddress,
  name: string,
  parts: AsyncGenerator<Uint8Array>,
): ReadableStream {
  return new ReadableStream({
    async pull(controller): Promise<void> {
      const { done, value } = await parts.next().catch((error) => {
        site.jobs.tellFailure({ command: "download", name: printable(name), repository }, error);
        throw error;
      });
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: async () => void await parts.return(undefined),
  }, { highWaterMark: 0 });
}

async function* fileParts(
  site: Site,
  place: EntryAddress,
  file: Visit,
  from: number,
): AsyncGenerator<Uint8Array> {
  using _trimming = trimAbove(DOWNLOAD_MEMORY);
  using lease = await site.browsers.lease(place.repository);
  yield* partsOf(lease.browser.open(file), from);
}

/** Takes the one kind of range with which a browser resumes a download. */
function fileLink(site: Site, place: EntryAddress, file: Visit, type?: string): string {
  const { name, size } = file.entry;
  const etag = `"${file.entry.content?.id}"`;
  return site.links.add(({ headers }) => {
    const wanted = Number(/^bytes=(\d+)-$/.exec(headers.get("range") ?? "")?.[1]);
    const from = wanted < size ? wanted : 0;
    return new Response(bodyOf(site, place, name, fileParts(site, place, file, from)), {
      status: from > 0 ? 206 : 200,
      headers: {
        ...{
          ...attachment(name, type),
          etag,
          "accept-ranges": "bytes",
          "content-length": String(size - from),
        },
        ...from > 0 && { "content-range": `bytes ${from}-${size - 1}/${size}` },
      },
    });
  });
}

/** With no consent in its request, the export refuses whatever needs one. */
async function* tarParts(
  site: Site,
  { repository, snapshot }: EntryAddress,
  { path }: Visit,
): AsyncGenerator<Uint8Array> {
  using _trimming = trimAbove(DOWNLOAD_MEMORY);
  let leftOut: string | undefined;
  const context = site.context<LeftOut>({
    emit: (event) => event.kind === "left-out" && (leftOut ??= event.message),
  });
  for await (
    const part of exportSnapshot(context, site.jobConnection("export", repository), {
      snapshot,
      path,
      keepRehydrated: true,
    })
  ) {
    if (leftOut) break;
    yield part;
  }
  if (leftOut) throw new FirnError("damaged", `${leftOut} Restore the folder to get all that is intact.`);
}

async function folderLink(site: Site, browser: Browser, place: EntryAddress, folder: Visit): Promise<string> {
  browser.view.keys.requireFullKey("read file content");
  if (browser.view.store.tiers) {
    // Only the export knows its price, and it refuses before its first byte.
    const trial = tarParts(site, place, folder);
    await trial.next().catch((error) => {
      if (!(error instanceof OfflineError)) throw error;
      throw new OfflineError(
        "offline",
        "Some of this folder is in the Archive tier, or costs money to download. Restore it instead: that shows the price first.",
      );
    });
    await trial.return(undefined);
  }
  const name = `${
    baseName(folder.path) || browser.snapshot(place.snapshot).name.replace(/[:/\\]+/g, "_")
  }.tar`;
  return site.links.add(() =>
    new Response(bodyOf(site, place, name, tarParts(site, place, folder)), {
      headers: attachment(name, "application/x-tar"),
    })
  );
}

/** Returns undefined for bytes that are no text. */
function textOf(bytes: Uint8Array): string | undefined {
  const mark = bytes[0] << 8 | bytes[1];
  const decode = (encoding: string): string =>
    new TextDecoder(encoding, { fatal: true }).decode(bytes, { stream: true });
  let text: string;
  try {
    text = decode(mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8");
  } catch {
    text = decode("windows-1252");
  }
  return /[^\P{Cc}\s\u0080-\u009f]/u.test(text.replaceAll(ESCAPE, "")) ? undefined : text;
}

export const CONTENT_ROUTES = {
  "preview": post(
    PLACE,
    (site, place) =>
      site.browsers.use(place.repository, async (browser): Promise<Preview> => {
        const file = await browser.find(place.snapshot, pathFrom(place.path));
        const opened = await browser.openWhole(file);
        const type = IMAGE_TYPES.get(file.entry.name.toLowerCase().split(".").at(-1)!);
        if (type && opened.size <= MAX_IMAGE_BYTES) {
          return { kind: "image", url: fileLink(site, place, file, type) };
        }
        const text = textOf(await opened.readAt(0, MAX_TEXT_BYTES));
        return text === undefined
          ? { kind: "none" }
          : { kind: "text", text, isCut: opened.size > MAX_TEXT_BYTES };
      }),
  ),

  /** Returns the address, or else the cost, which a second call must name as `agreedCost`. */
  "link": post(
    { ...PLACE, agreedCost: v.optional(Text) },
    (site, place) =>
      site.browsers.use(place.repository, async (browser): Promise<{ url?: string; cost?: string }> => {
        const visit = await browser.find(place.snapshot, pathFrom(place.path));
        if (visit.entry.kind === "directory") return { url: await folderLink(site, browser, place, visit) };
        const cost = await browser.costToAsk(visit, site.settings("ui", place.repository).values.region);
        return cost === undefined || place.agreedCost === cost
          ? { url: fileLink(site, place, visit) }
          : { cost };
      }),
  ),

  "download": {
    ...get({ key: Text }, ({ links }, { key }, { request }) => links.open(key, request)),
    isOpen: true,
  },
};
