// Tables. The broker searches, sorts and pages the long ones.

import { card, element, refill } from "./elements.js";
import { exact } from "./format.js";

/** @import { Child } from "./elements.js" */
/** @import { Figure } from "./format.js" */

/**
 * @template Row
 * @typedef {{ title: string, cell: (row: Row) => Child, sort?: string, isNumber?: boolean }} Column
 */

/**
 * @template Row
 * @typedef {{ rows: Row[], total: number, page: number, pages: number }} Rows
 */

/**
 * @template {string} Key
 * @param {string} title
 * @param {Key} key
 * @param {(value: Figure) => string} format
 * @returns {Column<Record<Key, Figure>>}
 */
export const figure = (title, key, format) => ({
  title,
  cell: (row) => format(row[key]),
  sort: key,
  isNumber: true,
});

/** @template Row */
export class Table {
  #body = element("tbody");

  /**
   * @param {string} title
   * @param {Column<Row>[]} columns
   * @param {Child[]} controls
   */
  constructor(title, columns, controls = []) {
    this.columns = columns;
    this.headers = columns.map((it) => element("th", it.isNumber ? "number" : "", it.title));
    const head = element("thead", "", element("tr", "", ...this.headers));
    const table = element("table", "", head, this.#body);
    this.node = card(title, controls, element("div", "scroller", table));
  }

  /** @param {Row[]} rows */
  show(rows) {
    const lines = rows.map((row) =>
      this.columns.map((it) => element("td", it.isNumber ? "number" : "", it.cell(row))),
    );
    if (lines.length === 0) {
      const empty = element("td", "empty", "None");
      empty.colSpan = this.columns.length;
      lines.push([empty]);
    }
    refill(this.#body, lines.map((cells) => element("tr", "", ...cells)));
  }
}

/** @template Row */
export class PagedTable {
  query = { search: "", sort: "name", page: 0 };
  #position = element("span");
  #previous = element("button", "", "Previous");
  #next = element("button", "", "Next");

  /**
   * @param {string} title
   * @param {Column<Row>[]} columns
   * @param {() => void} refresh is called when the query has changed
   */
  constructor(title, columns, refresh) {
    /** @param {Partial<typeof this.query>} change */
    const ask = (change) => {
      Object.assign(this.query, { page: 0 }, change);
      refresh();
    };
    const search = element("input");
    Object.assign(search, { type: "search", placeholder: "Search", ariaLabel: `Search ${title}` });
    search.addEventListener("input", () => ask({ search: search.value }));
    this.#previous.addEventListener("click", () => ask({ page: this.query.page - 1 }));
    this.#next.addEventListener("click", () => ask({ page: this.query.page + 1 }));
    const pager = element("div", "pager", this.#position, this.#previous, this.#next);
    this.table = new Table(title, columns, [pager, search]);
    this.node = this.table.node;
    for (const [place, { title, sort }] of columns.entries()) {
      if (!sort) continue;
      const button = element("button", "", title);
      button.addEventListener("click", () => ask({ sort }));
      this.table.headers[place].replaceChildren(button);
    }
  }

  /** @param {Rows<Row>} found */
  show({ rows, total, page, pages }) {
    this.query.page = page;
    this.table.show(rows);
    const paging = pages > 1 ? ` · page ${page + 1} of ${exact(pages)}` : "";
    this.#position.textContent = `${exact(total)} in all${paging}`;
    Object.assign(this.#previous, { hidden: pages === 1, disabled: page === 0 });
    Object.assign(this.#next, { hidden: pages === 1, disabled: page === pages - 1 });
    const order = this.query.sort === "name" ? "ascending" : "descending";
    this.table.columns.forEach(({ sort }, place) => {
      this.table.headers[place].ariaSort = sort === this.query.sort ? order : null;
    });
  }
}
