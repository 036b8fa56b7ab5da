import { sourceGroupOf } from './move-probe.js';

const indent = (text) => text.trim().replace(/^/gm, '           ');

/** What a person agrees to. */
export function planOf({ target, options, blue, green, facts }, steps) {
  return [
    `Use ${target.name}`,
    `Call ${blue.id} blue, through the context ${blue.context}`,
    ...(green ? [`Call ${green.id} green, through the context ${green.context}`] : []),
    `Create the resource group ${options.group} in ${facts.location}, with an identity, a prefix of two addresses and up to ten public IPs, which are billed`,
    `Define ${facts.newRoles.length} custom roles, and bring any that an earlier setup defined up to date`,
    `Run ${options.image} in ${green ? 'both clusters' : 'blue'}, and serve the default page of nginx to the internet`,
    ...steps.filter(({ option }) => !option || options[option]).map(({ does }) => does),
    `Ask Azure the open questions, on spare IPs and a spare load balancer, with the new resource group ${sourceGroupOf({ options })}`,
    'Remove what it put in Kubernetes, the two resource groups, and the roles that it defined',
  ];
}

export function hasPassed({ steps, questions, left }) {
  return left.length === 0 && ![...steps, ...questions].some(({ outcome }) => outcome === 'FAILED');
}

export function reportOf(result) {
  const { target, steps, questions, left } = result;
  const entry = (outcome, title, note) => [`${outcome.padEnd(10)} ${title}`, ...(note ? [indent(note)] : [])];
  const stepEntry = ({ outcome, does, confirms, note = '' }, index) =>
    entry(
      outcome,
      `${index + 1}. ${does}`,
      outcome === 'passed' && !target.isSimulated ? `Confirmed: ${confirms}. ${note}` : note,
    );
  const passed = steps.filter(({ outcome }) => outcome === 'passed').length;
  const skipped = steps.filter(({ outcome }) => outcome === 'not run').length;
  return [
    `Against ${target.name}`,
    '\nSteps',
    ...steps.flatMap(stepEntry),
    '\nOpen questions',
    ...questions.flatMap(({ outcome, asks, note }) => entry(outcome, asks, note)),
    '\nClean-up',
    ...(left.length > 0 ? left.flatMap(({ what, why }) => entry('LEFT', what, why)) : ['Nothing is left.']),
    `\n${hasPassed(result) ? 'Passed' : 'Failed'}: ${passed} of ${steps.length} steps went as expected${skipped > 0 ? `, and ${skipped} did not run` : ''}.`,
    ...(target.isSimulated
      ? ["The answers are the simulator's. This run tests the script, and confirms nothing about Azure."]
      : []),
  ].join('\n');
}
