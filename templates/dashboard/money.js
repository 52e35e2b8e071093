// Money, with the part that no host reported always marked.

import { dollars, t } from "words.js";

export function cost(usd, estimated) {
  if (!estimated) return dollars(usd);
  return estimated >= usd ? t("{0} (estimated)", dollars(usd)) : t("{0} ({1} estimated)", dollars(usd), dollars(estimated));
}
