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

func withoutDate(markdown string) string { return stampLine.ReplaceAllString(markdown, "") }

// A section of the report holds either a table, whose first row is its heading, or a list.
type section struct {
	title string
	table [][]any
	list  []string
}

func (s *section) addRow(cells ...any) { s.table = append(s.table, cells) }

const advisoriesTitle = "Advisory (soft) signals"

func (r *report) sections() []section {
	advisories := r.advisories()
	all := []section{r.headline(len(advisories.list)), r.kpiTable(), r.workList()}
	if len(advisories.list) > 0 {
		all = append(all, advisories)
	}
	if len(r.Comparison) > 0 {
		all = append(all, r.comparisonTable())
	}
	return all
}

func (r *report) headline(advisoryCount int) section {
	var scores, debts []string
	for _, stage := range r.Stages {
		scores = append(scores, fmt.Sprintf("%s %v", stage.Stage, stage.Score))
		debts = append(debts, fmt.Sprintf("%s:%d", stage.Stage, stage.Debt))
	}
	s := section{title: "Headline"}
	s.addRow("Metric", "Value")
	s.addRow("Process-debt (total HARD defects)", r.ProcessDebt)
	s.addRow("Composite score", fmt.Sprintf("%.1f/100 (grade %s)", r.Score, r.Grade))
	s.addRow("Dev loop", strings.Join(scores, " · "))
	s.addRow(advisoriesTitle, advisoryCount)
	s.addRow("Debt by stage", strings.Join(debts, " · "))
	return s
}

func (r *report) kpiTable() section {
	s := section{title: "The five stages of the kernel loop"}
	s.addRow("Stage", "KPI", "Score", "Debt", "Detail")
	for _, k := range r.KPIs {
		s.addRow(k.Stage, "`"+k.KPI+"`", k.Score, k.Debt, k.Detail)
	}
	return s
}

func (r *report) workList() section {
	s := section{title: "Process-debt work-list"}
	for _, k := range r.KPIs {
		for _, d := range k.Defects {
			s.list = append(s.list, fmt.Sprintf("`%s`: %s. Fix: %s.", k.KPI, d.Problem, d.Fix))
		}
	}
	return s
}

func (r *report) advisories() section {
	s := section{title: advisoriesTitle}
	for _, k := range r.KPIs {
		for _, text := range k.Advisories {
			s.list = append(s.list, fmt.Sprintf("`%s`: %s.", k.KPI, text))
		}
	}
	return s
}

func (r *report) comparisonTable() section {
	s := section{title: "Since the base"}
	s.addRow("KPI", "Debt", "Score")
	for _, c := range r.Comparison {
		debt := fmt.Sprintf("%d to %d (%+d)", c.DebtBefore, c.Debt, c.Debt-c.DebtBefore)
		score := fmt.Sprintf("%v to %v (%+.1f)", c.ScoreBefore, c.Score, c.Score-c.ScoreBefore)
		s.addRow(c.KPI, debt, score)
	}
	return s
}

// items returns the section's list as text, which is the same in Markdown and on a terminal.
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
	return r.writePlain(out)
}

// writePlain writes the report for a terminal, with its tables in aligned columns.
func (r *report) writePlain(out io.Writer) error {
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
