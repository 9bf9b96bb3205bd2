/** The program behind `issueApart`. */

import { issueCertificate, type CertificateRequest } from "./certificates.ts";

void issueCertificate(JSON.parse(process.argv[2] ?? "") as CertificateRequest).then((pair) =>
  process.stdout.write(JSON.stringify(pair)),
);
