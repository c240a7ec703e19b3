import { FirnError } from "../../base/errors.ts";
import type { Notice } from "../../repository/notices.ts";

/** Why no pack may be deleted. It may be only what another run looked like halfway, so prune tries again. */
export class Obstacle extends FirnError {}

/** `what` completes "Prune deletes nothing while …". */
export function damageObstacle(what: string): Obstacle {
  return new Obstacle(
    "damaged",
    `Prune deletes nothing while ${what}\n` +
      "`firn check` tells what is affected, and `firn repair` mends it.\n`firn repair --accept-loss` gives up what stays lost.",
  );
}

/** For a pending blob or a notice, which its author or a later prune will remove. */
export function unreadableAnnouncement(name: string): Obstacle {
  return new Obstacle(
    "announcement-unreadable",
    `Prune deletes nothing while ${name} cannot be read whole. Run it again once the other run has ended; ` +
      "if that run crashed, prune clears what it left after a day.",
  );
}

/** A notice that cannot be read might name any pack. */
export function requireReadable(notices: readonly Notice[]): void {
  const unreadable = notices.find(({ packs }) => !packs);
  if (unreadable) throw unreadableAnnouncement(unreadable.blob.name);
}

export function noSnapshotsObstacle(): Obstacle {
  return new Obstacle(
    "no-snapshots",
    "Prune deletes nothing: this repository has packs but no snapshot, and none was forgotten.\n" +
      "If the first backup has not finished, run it again. If this is a copy, copy the rest.\n" +
      "To give up the packs, run `firn repair --accept-loss`, and then prune again.",
  );
}
