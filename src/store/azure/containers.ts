import { BlobServiceClient, type ServiceListContainersSegmentResponse } from "@azure/storage-blob";
import type { StoreOptions } from "../store_options.ts";
import { followPages } from "./listing.ts";
import { Session } from "./session.ts";

export async function listAzureContainers(account: string, options: StoreOptions): Promise<string[]> {
  const session = new Session({ account }, options);
  const subject = `the containers of ${account}`;
  const pages = followPages(
    subject,
    (continuationToken) =>
      session.run(`list ${subject}`, async (pipeline) => {
        const containers = new BlobServiceClient(session.url(""), pipeline).listContainers();
        const page: ServiceListContainersSegmentResponse =
          (await containers.byPage({ continuationToken }).next()).value;
        return { items: page.containerItems.map(({ name }) => name), marker: page.continuationToken };
      }),
  );
  return (await Array.fromAsync(pages)).flat();
}
