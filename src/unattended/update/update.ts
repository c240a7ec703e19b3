// Replaces this program with a release. releases.ts downloads and verifies it, and replace_program.ts tries it
// and puts it in place.
import { fileURLToPath } from "node:url";
import manifest from "../../../deno.json" with { type: "json" };
import type { Watcher } from "../../api/job.ts";
import type { Caller } from "../../api/open.ts";
import { FirnError } from "../../base/errors.ts";
import { compareVersions, parseVersion } from "../../base/version.ts";
import type { HttpOptions } from "../../store/net/http.ts";
import { Releases } from "./releases.ts";
import { type Installation, releaseFileName, replaceProgram } from "./replace_program.ts";

/** The bundle declares this if FIRN_RELEASE_URL was set when it was built. */
declare const FIRN_RELEASE_URL: string | undefined;

export interface UpdateRequest {
  check?: boolean;
  to?: string;
  /** The module that the program started from. */
  entry: string;
}

export type UpdateResult =
  & { installed: string; release: string }
  & ({ status: "current" | "available" } | { status: "updated"; path: string });

function releasesOfThisBuild(options: HttpOptions): Releases {
  if (typeof FIRN_RELEASE_URL === "string") return new Releases(FIRN_RELEASE_URL, options);
  throw new FirnError(
    "no-release-location",
    'This firn was built from source, with no release location. Update the source, and run "deno task install".',
  );
}

async function latestVersion(releases: Releases): Promise<string> {
  const version = parseVersion(await releases.latestVersion());
  if (version) return version;
  throw new FirnError("no-release", "The latest release's VERSION file holds no version. Try again later.");
}

function installation(entry: string): Installation {
  return Deno.build.standalone
    ? { kind: "binary", path: Deno.realPathSync(Deno.execPath()) }
    : { kind: "bundle", path: Deno.realPathSync(fileURLToPath(entry)) };
}

export async function updateProgram(
  { signal }: Watcher,
  { env }: Caller,
  { check, to, entry }: UpdateRequest,
): Promise<UpdateResult> {
  const releases = releasesOfThisBuild({ env, signal });
  const [installed, release] = [manifest.version, to ?? await latestVersion(releases)];
  const order = compareVersions(release, installed);
  if (order === 0 || (order < 0 && !to)) return { status: "current", installed, release };
  if (check) return { status: "available", installed, release };
  const program = installation(entry);
  await replaceProgram(program, release, releases.verified(release, releaseFileName(program)));
  return { status: "updated", installed, release, path: program.path };
}
