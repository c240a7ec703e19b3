import { fileURLToPath } from "node:url";
import manifest from "../../../deno.json" with { type: "json" };
import { EXIT } from "../../api/outcome.ts";
import { FirnError } from "../../base/errors.ts";
import { compareVersions, parseVersion } from "../../base/version.ts";
import { Releases } from "../../unattended/update/releases.ts";
import {
  type Installation,
  releaseFileName,
  replaceProgram,
} from "../../unattended/update/replace_program.ts";
import { type Define, setAction } from "../define.ts";
import { addFlags } from "../flags.ts";
import type { Session } from "../session.ts";

/** The bundle declares this if FIRN_RELEASE_URL was set when it was built. */
declare const FIRN_RELEASE_URL: string | undefined;

interface UpdateFlags {
  check?: boolean;
  to?: string;
}

function releasesOfThisBuild({ env, signal }: Session): Releases {
  if (typeof FIRN_RELEASE_URL === "string") return new Releases(FIRN_RELEASE_URL, { env, signal });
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

function installation({ entry }: Session): Installation {
  return Deno.build.standalone
    ? { kind: "binary", path: Deno.realPathSync(Deno.execPath()) }
    : { kind: "bundle", path: Deno.realPathSync(fileURLToPath(entry)) };
}

async function update(session: Session, flags: UpdateFlags): Promise<number> {
  const releases = releasesOfThisBuild(session);
  const [installed, release] = [manifest.version, flags.to ?? await latestVersion(releases)];
  const report = (status: string, line: string): number => {
    session.output.summary({ status, installed, release }, [line]);
    return EXIT.ok;
  };
  const order = compareVersions(release, installed);
  if (order === 0) return report("current", `firn ${installed} is installed already.`);
  if (order < 0 && !flags.to) {
    return report("current", `firn ${installed} is newer than the latest release, ${release}, and stays.`);
  }
  if (flags.check) return report("available", `firn ${release} is out. "firn update" installs it.`);
  const program = installation(session);
  await replaceProgram(program, release, releases.verified(release, releaseFileName(program)));
  return report("updated", `Replaced firn ${installed} with ${release} in ${program.path}.`);
}

export const define: Define = (command, session) => {
  command
    .description(
      "Download the latest release, verify its checksum, try it, and put it in this program's place. " +
        "If any step fails, this program stays as it is.",
    );
  addFlags(command, "update");
  setAction<UpdateFlags>(
    command,
    session,
    ["firn update", "firn update --check"],
    (flags) => update(session, flags),
  );
};
