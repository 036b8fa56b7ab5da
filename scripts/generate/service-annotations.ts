import { type Annotation, ANNOTATION_PREFIX, ANNOTATIONS } from '../../src/azure/service/annotation-table.ts';
import { code, page, table } from './markdown.ts';

const HEADINGS = ['Annotation', 'Meaning', 'Accepts'];

function cellsOf({ name, meaning, spelling: { accepts, check } }: Annotation): string[] {
  return [code(name), meaning, check ? `${accepts}; otherwise it ${check.otherwise}` : accepts];
}

export function serviceAnnotationsPage(): string {
  const inConflict = ANNOTATIONS.filter((it) => it.effect === 'conflict');
  const ignored = ANNOTATIONS.filter((it) => it.effect === 'ignored');
  const harmless = ANNOTATIONS.filter((it) => it.effect === 'harmless');
  return page(
    'Azure annotations on a Service',
    'src/azure/service/annotation-table.ts',
    `These are all the Service annotations that Azure's cloud provider reads, and what each does beside a claim. They were read from the source of kubernetes-sigs/cloud-provider-azure at commit 7b31c76, and older versions lack some. Each name follows ${code(ANNOTATION_PREFIX)}.`,
    'A key that is not listed here, or a value that the cloud provider does not accept, gets the warning `AnnotationNotUnderstood`. Warnings come from `kubectl` when the webhook sees the write, as events and in the condition `reservedip.io/Bound`, and from `reserved-ip doctor`.',
    '## In conflict with a claim',
    'A Service that asks for something else than its claim gives is held, with the reason in this table. The same goes for `spec.loadBalancerIP`. A Service that has an address keeps it, and one that is already bound stays bound.',
    table(
      [...HEADINGS, 'In conflict when', 'Reason'],
      inConflict.map((it) => [...cellsOf(it), it.when, code(it.reason)]),
    ),
    'While a Service is held, placeholders stand in for the names and addresses that you wrote, and the annotation `reservedip.io/set-aside` keeps your values. Remove the fields from your manifest and apply it, and the Service is bound. Remove the claim, and your values come back.',
    '## Ignored on a reserved IP',
    'The Service is bound, with the warning `AnnotationIgnored`.',
    table(
      [...HEADINGS, 'Instead'],
      ignored.map((it) => [...cellsOf(it), it.instead ?? '']),
    ),
    '## Harmless',
    'These work as on any other Service. Changing one does not call the webhook, so it works while the operator is down.',
    table(HEADINGS, harmless.map(cellsOf)),
  );
}
