// The tables of operators and of kernels. A click on a heading sorts by that column.

// Each column is [key, title], or [key, title, format] for numbers. Rows start sorted by the first numeric one.
function showTable(rows, columns) {
  const filter = $("#operators input");
  const order = { key: columns.find(([, , format]) => format)[0], descending: true };

  function tableRow(row, highest) {
    return element("tr", "", ...columns.map(([key, , format]) => {
      const cell = element("td", format && key === order.key ? "sorted" : "", format ? format(row[key], row) : row[key]);
      if (cell.className) cell.style.setProperty("--share", share(row[key], highest));
      if (key === "name") cell.title = row.name;
      return cell;
    }));
  }

  function fill() {
    const { key, descending } = order;
    const shown = rows.filter((row) => row.name.toLowerCase().includes(filter.value.toLowerCase()));
    shown.sort((a, b) => (descending ? -1 : 1) * ((a[key] > b[key]) - (a[key] < b[key])));
    const highest = largest(shown, (row) => row[key]);
    $("#operators tbody").replaceChildren(...shown.map((row) => tableRow(row, highest)));
    headings.forEach((heading, index) => {
      heading.ariaSort = columns[index][0] !== key ? null : descending ? "descending" : "ascending";
    });
  }

  const headings = columns.map(([key, title, format]) => {
    const heading = element("th", "", element("button", "", title));
    heading.onclick = () => {
      Object.assign(order, { key, descending: key === order.key ? !order.descending : Boolean(format) });
      fill();
    };
    return heading;
  });
  $("#operators thead tr").replaceChildren(...headings);
  filter.oninput = fill;
  fill();
}

function showOperators(rows, kernels, texts) {
  const operators = rows.map((row) => ({ ...row, name: texts[row.name] }));
  const marked = (format) => (value, row) => (row.estimated ? "~" : "") + format(value);
  const absent = { self_ns: report.sampling, samples: !report.sampling, device_ns: !operators.some((row) => row.device_ns > 0) };
  const operatorColumns = [
    ["name", "Name"], ["category", "Category"], ["self_ns", "Self", duration], ["total_ns", "Total", marked(duration)],
    ["device_ns", "Device", duration], ["count", "Calls", marked(count)], ["samples", "Samples", count],
    ["mean_ns", "Mean", duration], ["p99_ns", "p99", duration], ["max_ns", "Max", duration],
  ].filter(([key]) => !absent[key]);
  $("#operators .note").textContent = report.sampling ?? "";
  const kernelColumns = [
    ["name", "Name"], ["type", "Type"], ["total_ns", "Total", duration], ["count", "Calls", count], ["max_ns", "Max", duration],
  ];
  $("#operators .tabs").hidden = kernels.length === 0;
  setTabs($("#operators .tabs"), ["Host", "Kernels"].slice(0, kernels.length > 0 ? 2 : 1), (index) =>
    index === 0 ? showTable(operators, operatorColumns) : showTable(kernels, kernelColumns));
}
