package scan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/template/parse"
	"unicode"

	"windlass.dev/helm/internal/chance"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
)

// source is a parsed template file.
type source struct {
	name, text string
	// trees are the file's own, under its name, and those that it defines.
	trees map[string]*parse.Tree
}

func parseSource(name, text string) (*source, error) {
	file, tree := &source{name, text, map[string]*parse.Tree{}}, parse.New(name)
	// The engine knows the functions, and checks them in the trial.
	tree.Mode = parse.SkipFuncCheck
	_, err := tree.Parse(text, "", "", file.trees)
	return file, err
}

// visit calls see for a node and all those within it.
func visit(node parse.Node, see func(parse.Node)) {
	see(node)
	var branch *parse.BranchNode
	switch node := node.(type) {
	case *parse.ListNode:
		for _, child := range node.Nodes {
			visit(child, see)
		}
	case *parse.IfNode:
		branch = &node.BranchNode
	case *parse.RangeNode:
		branch = &node.BranchNode
	case *parse.WithNode:
		branch = &node.BranchNode
	case *parse.ActionNode:
		visit(node.Pipe, see)
	case *parse.TemplateNode:
		if node.Pipe != nil {
			visit(node.Pipe, see)
		}
	case *parse.PipeNode:
		for _, command := range node.Cmds {
			visit(command, see)
		}
	case *parse.CommandNode:
		for _, argument := range node.Args {
			visit(argument, see)
		}
	case *parse.ChainNode:
		visit(node.Node, see)
	}
	if branch != nil {
		visit(branch.Pipe, see)
		visit(branch.List, see)
		if branch.ElseList != nil {
			visit(branch.ElseList, see)
		}
	}
}

// marked gives the text with calls that print nothing, and tell the engine where it is. It also lists its line marks.
func (s *source) marked() (text string, lines []string) {
	type mark struct {
		at     int
		action string
	}
	var marks []mark
	step := func(body *parse.ListNode) {
		place := fmt.Sprintf("%s:%d", s.name, strings.Count(s.text[:body.Pos], "\n")+1)
		marks = append(marks, mark{int(body.Pos), fmt.Sprintf("%s %q", render.StepMark, place)})
	}
	for name, tree := range s.trees {
		// An empty definition does not replace another, so it must stay empty.
		if parse.IsEmptyTree(tree.Root) {
			continue
		}
		if step(tree.Root); name == s.name {
			marks = append(marks, mark{int(tree.Root.Pos), chance.TemplateMark + " $"})
		}
		actionStart := 0
		visit(tree.Root, func(node parse.Node) {
			switch node := node.(type) {
			case *parse.RangeNode:
				step(node.List)
				actionStart = strings.LastIndex(s.text[:node.Pos], "{{")
			case *parse.ActionNode, *parse.IfNode, *parse.WithNode, *parse.TemplateNode:
				actionStart = strings.LastIndex(s.text[:node.Position()], "{{")
			case *parse.IdentifierNode:
				// What `tpl` is given may draw too.
				if chance.Draws(node.Ident) || node.Ident == "tpl" {
					lines = append(lines, object.Digest(s.lineAt(int(node.Pos)))[:12])
					marks = append(marks, mark{actionStart, fmt.Sprintf("%s %q", chance.LineMark, lines[len(lines)-1])})
				}
			}
		})
	}
	// Where marks meet, the file's comes first, since it forgets the line.
	slices.SortFunc(marks, func(a, b mark) int { return cmp.Or(a.at-b.at, strings.Compare(b.action, a.action)) })
	var out strings.Builder
	copied := 0
	for _, mark := range slices.Compact(marks) {
		// It takes over the trimming of the action that it comes before.
		rest, trims := strings.CutPrefix(s.text[mark.at:], "{{-")
		opening := "{{"
		if trims && strings.IndexFunc(rest, unicode.IsSpace) == 0 {
			opening = "{{- "
		}
		out.WriteString(s.text[copied:mark.at] + opening + mark.action + "}}")
		copied = mark.at
	}
	return out.String() + s.text[copied:], lines
}

// lineAt leaves out white space, which an editor may change.
func (s *source) lineAt(at int) string {
	line, _, _ := strings.Cut(s.text[strings.LastIndex(s.text[:at], "\n")+1:], "\n")
	return strings.Join(strings.Fields(line), "")
}
