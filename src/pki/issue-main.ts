/** The program behind `issueApart`. */

import { issueCertificate, type CertificateRequest } from "./certificates.ts";

process.stdout.write(JSON.stringify(await issueCertificate(JSON.parse(process.argv[2] ?? "") as CertificateRequest)));
