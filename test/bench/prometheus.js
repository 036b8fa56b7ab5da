/** The sum of a metric's samples that have all these labels, each given as `name="value"`. */
export function sumOf(text, metric, ...labels) {
  return text
    .split('\n')
    .filter((line) => line.startsWith(`${metric}{`) && labels.every((label) => line.includes(label)))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}
