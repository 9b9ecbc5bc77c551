// The last step of `npm run build`.
import { packEmptyCluster } from "./empty-cluster.js";

await packEmptyCluster();
