import type { VNode } from "preact";
import { goTo } from "../address.ts";
import { post, useAction } from "../api.ts";
import { useShared } from "../shared.ts";
import { Banner, Problem } from "./states.tsx";

/** Whether a look at a repository failed because its metadata is in the Archive tier. */
export function isMetadataArchived(error?: { code: string }): boolean {
  return error?.code === "no-consent" || error?.code === "rehydrating";
}

/** A check brings the metadata back, and like any job it shows the price first. */
export function ArchivedMetadata({ repository }: { repository: string }): VNode {
  const [{ jobs, refresh }, action] = [useShared(), useAction()];
  const isUnderWay = jobs.some((job) =>
    job.command === "check" && job.repository === repository && job.state !== "failed"
  );
  const show = async (): Promise<void> => {
    if (!isUnderWay) await post("check", { repository, readsData: false }).finally(refresh);
    goTo("jobs");
  };
  return (
    <>
      <Banner tone="warn" title="This repository's metadata is in the Archive tier">
        A lifecycle rule has probably moved it there. Nothing is lost, but firn cannot back up or restore
        until it is back.
      </Banner>
      <div class="row">
        <button type="button" class="primary" onClick={() => action.run(show)}>
          {isUnderWay ? "Show the job" : "Bring it back…"}
        </button>
      </div>
      <Problem error={action.error} />
    </>
  );
}
