// The first screen: are my backups all right?
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { MINUTE } from "../../../../base/time.ts";
import { linkTo } from "../../address.ts";
import { type Result, useGet } from "../../api.ts";
import { isMetadataArchived } from "../../components/archived_metadata.tsx";
import { Icon } from "../../components/icon.tsx";
import { jobTitle } from "../../components/job.tsx";
import { Banner, Empty, Loaded, type Tone } from "../../components/states.tsx";
import { useShared } from "../../shared.ts";
import { Backup } from "./backup.tsx";
import { isLocked, Repository } from "./repository.tsx";

/** Each look lists the repositories, and a cloud charges for that. */
const REFRESH_MS = 10 * MINUTE;

function verdictOf({ needsAttention, backups, repositories }: Result<"overview">): [Tone, string] {
  const troubled = backups.filter(({ problems }) => problems.length > 0).length;
  if (repositories.every(isLocked)) return ["info", "Enter the passphrase to see your backups"];
  if (repositories.some(({ error }) => isMetadataArchived(error))) {
    return ["warn", "A repository needs attention"];
  }
  if (troubled > 0) {
    const some = backups.length === 1 ? "Your backup" : `${troubled} of ${backups.length} backups`;
    return ["warn", `${some} ${troubled === 1 ? "needs" : "need"} attention`];
  }
  if (needsAttention) return ["warn", "A repository needs attention"];
  if (backups.some(({ latest }) => !latest)) return ["info", "A first backup is running"];
  if (backups.length === 0) return ["info", "There are no backups yet"];
  return [
    "good",
    backups.length === 1
      ? "Your backup is all right"
      : `${backups.length === 2 ? "Both" : `All ${backups.length}`} backups are all right`,
  ];
}

function Cards({ overview }: { overview: Result<"overview"> }): VNode {
  const { session, canSetUp } = useShared();
  const { backups, repositories, lacksScheduler } = overview;
  // Troubled backups come first, but a card must not move away from under the pointer.
  const [troubled] = useState(backups.filter(({ problems }) => problems.length > 0).map(({ name }) => name));
  if (repositories.length === 0) {
    return (
      <div class="card">
        <Empty icon="store" title="No backup is set up yet">
          {canSetUp ? <a class="button primary" href={linkTo("setup")}>Set up a backup</a> : (
            <p>
              Write {session.configPath} with <code>firn config init</code>, or start firn with{" "}
              <code>--repo</code>.
            </p>
          )}
        </Empty>
      </div>
    );
  }
  const [tone, verdict] = verdictOf(overview);
  const closed = repositories.filter((each) => isLocked(each) || isMetadataArchived(each.error))
    .map(({ location }) => location);
  const shown = backups.filter(({ repository }) => !closed.includes(repository))
    .sort((a, b) => Number(troubled.includes(b.name)) - Number(troubled.includes(a.name)));
  return (
    <>
      <h1 class={`verdict ${tone}`}>
        <Icon name={tone} />
        {verdict}
      </h1>
      {lacksScheduler && (
        <Banner tone="warn">
          No scheduler is running, so no backup starts by itself. Use `firn ui --schedule` or `firn schedule
          run`.
        </Banner>
      )}
      {shown.length > 0 && (
        <div class="cards">
          {shown.map((backup) => <Backup key={`${backup.name} ${backup.host}`} backup={backup} />)}
        </div>
      )}
      <h2>{repositories.length === 1 ? "Repository" : "Repositories"}</h2>
      <div class="cards">
        {repositories.map((each) => <Repository key={each.location} repository={each} />)}
      </div>
    </>
  );
}

/** Shown at once on a return to this screen, while the repositories are read again. */
let lastSeen: Result<"overview"> | undefined;

export function OverviewScreen(): VNode | null {
  const { session, jobs, version } = useShared();
  const overview = useGet("overview", {}, version);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || overview.reload(), REFRESH_MS);
    return () => clearInterval(timer);
  }, []);
  lastSeen = overview.data ?? lastSeen;
  if (session.configProblem) return null;
  return (
    <>
      {jobs.filter(({ state }) => state === "asking" || state === "locked").map((job) => (
        <Banner
          key={job.id}
          tone="warn"
          title={`${jobTitle(job)} waits for you`}
          action={<a class="button" href={linkTo("jobs")}>Show</a>}
        />
      ))}
      <Loaded from={{ ...overview, data: lastSeen }} label="Reading the repositories…">
        {(data) => <Cards overview={data} />}
      </Loaded>
    </>
  );
}
