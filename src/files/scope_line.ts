import { UsageError } from "../base/errors.ts";
import { parseRelativePath, type RelativePath, ROOT } from "./names.ts";

export interface ScopeRule {
  include: boolean;
  path: RelativePath;
  /** The path as it stands in the line, without double quotes. */
  written: string;
  /** Such as `photos.scope:3`. */
  origin: string;
}

const MAX_LENGTH = 8192;

/** Taken as a plain path, a pattern, a Windows path or a trailing comment would quietly match nothing. */
const MISLEADING = /[*\\]|\s#(\s|$)/;
const LOST_WITHOUT_QUOTES = /^["\s]|\s$|[\p{Cc}\p{Cs}]/u;

/** Reads `+ path` or `- path`, where the path may be a JSON string. Undefined for a blank line or a comment. */
export function parseScopeLine(line: string, origin: string): ScopeRule | undefined {
  function refuse(problem: string): never {
    throw new UsageError("bad-scope", `${origin}: ${problem}.`);
  }

  const text = line.trim();
  if (text === "" || text.startsWith("#")) return undefined;
  if (text.length > MAX_LENGTH) refuse(`the line is longer than ${MAX_LENGTH} characters`);
  if (!/^[+-](?![+-])/.test(text)) refuse('a line must be "+ path" to include, or "- path" to exclude');
  let written = text.slice(1).trim();
  if (written.startsWith('"')) {
    try {
      written = JSON.parse(written);
    } catch {
      refuse('a path in quotes must end with its quote, with \\" and \\\\ for those characters inside');
    }
  } else if (MISLEADING.test(written)) {
    refuse(
      "a scope takes plain paths with / between folders, no patterns, and comments on lines of their own. " +
        "If this is the real name, put it in double quotes",
    );
  }
  const path = parseRelativePath(written) ?? refuse("a path must be inside the source, so it cannot hold ..");
  return { include: text.startsWith("+"), path, written, origin };
}

export function formatScopeLine(path: RelativePath, include: boolean): string {
  const sign = include ? "+" : "-";
  if (path === ROOT) return sign;
  return `${sign} ${MISLEADING.test(path) || LOST_WITHOUT_QUOTES.test(path) ? JSON.stringify(path) : path}`;
}
