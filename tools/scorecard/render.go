package main

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
)

var stampLine = regexp.MustCompile(`(?m)^Graded on .*\n`)

// section is a table, whose first row is its heading, or a list.
type section struct {
	title string
	table [][]any
	list  []string
}

func (r *report) sections() []section {
	kpis := section{title: "The five stages of the kernel loop", table: [][]any{{"Stage", "KPI", "Score", "Debt", "Detail"}}}
	work, advisories := section{title: "Process-debt work-list"}, section{title: "Advisory (soft) signals"}
	for _, k := range r.KPIs {
		kpis.table = append(kpis.table, []any{k.Stage, "`" + k.KPI + "`", k.Score, k.Debt, k.Detail})
		for _, d := range k.Defects {
			work.list = append(work.list, fmt.Sprintf("`%s`: %s. Fix: %s.", k.KPI, d.Problem, d.Fix))
		}
		for _, text := range k.Advisories {
			advisories.list = append(advisories.list, fmt.Sprintf("`%s`: %s.", k.KPI, text))
		}
	}
	var scores, debts []string
	for _, s := range r.Stages {
		scores = append(scores, fmt.Sprintf("%s %v", s.Stage, s.Score))
		debts = append(debts, fmt.Sprintf("%s:%d", s.Stage, s.Debt))
	}
	headline := section{title: "Headline", table: [][]any{
		{"Metric", "Value"},
		{"Process-debt (total HARD defects)", r.ProcessDebt},
		{"Composite score", fmt.Sprintf("%.1f/100 (grade %s)", r.Score, r.Grade)},
		{"Dev loop", strings.Join(scores, " · ")},
		{advisories.title, len(advisories.list)},
		{"Debt by stage", strings.Join(debts, " · ")},
	}}

	all := []section{headline, kpis, work}
	if advisories.list != nil {
		all = append(all, advisories)
	}
	if r.Comparison != nil {
		moved := section{title: "Since the base", table: [][]any{{"KPI", "Debt", "Score"}}}
		for _, c := range r.Comparison {
			moved.table = append(moved.table, []any{c.KPI,
				fmt.Sprintf("%d to %d (%+d)", c.DebtBefore, c.Debt, c.Debt-c.DebtBefore),
				fmt.Sprintf("%v to %v (%+.1f)", c.ScoreBefore, c.Score, c.Score-c.ScoreBefore)})
		}
		all = append(all, moved)
	}
	return all
}

func (s section) items() string {
	if s.table == nil && s.list == nil {
		return "None.\n"
	}
	var text strings.Builder
	for _, item := range s.list {
		text.WriteString("- " + item + "\n")
	}
	return text.String()
}

func joinCells(row []any, separator string) string {
	cells := make([]string, len(row))
	for i, cell := range row {
		cells[i] = strings.ReplaceAll(fmt.Sprint(cell), "|", `\|`)
	}
	return strings.Join(cells, separator)
}

const (
	reportFile = "docs/CUDA-DEV-SCORECARD.md"
	opening    = `# CUDA-dev-process scorecard

This grades the process of developing Weft's CUDA kernels, not their speed: whether a change can be authored, built,
validated and gated, and whether a newcomer can find out how. Fourteen KPIs read the files that git tracks and run the
tree's own tools. None needs a GPU. [How grading works](scorecard.md) has the rules.
`
	regenerate = "Regenerate: `python tools/cuda_dev_scorecard.py --markdown --stamp DATE > " + reportFile + "`\n"
)

func (r *report) markdown() string {
	var text strings.Builder
	text.WriteString(opening)
	if r.Stamp != "" {
		fmt.Fprintf(&text, "Graded on %s.\n", r.Stamp)
	}
	text.WriteString("\n" + regenerate)
	for _, s := range r.sections() {
		fmt.Fprintf(&text, "\n## %s\n\n%s", s.title, s.items())
		for i, row := range s.table {
			fmt.Fprintf(&text, "| %s |\n", joinCells(row, " | "))
			if i == 0 {
				text.WriteString(strings.Repeat("|---", len(row)) + "|\n")
			}
		}
	}
	return text.String()
}

func (r *report) write(out io.Writer, opts options) error {
	switch {
	case opts.json:
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	case opts.markdown:
		_, err := io.WriteString(out, r.markdown())
		return err
	}
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, s := range r.sections() {
		fmt.Fprintf(columns, "%s\n%s", strings.ToUpper(s.title), s.items())
		for _, row := range s.table {
			fmt.Fprintln(columns, strings.ReplaceAll(joinCells(row, "\t"), "`", ""))
		}
		fmt.Fprintln(columns)
	}
	return columns.Flush()
}
