export { feedPacks as storeAgain } from "../repository/write/write_packs.ts";
