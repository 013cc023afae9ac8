package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"windlass.dev/windlass"
)

type Looks struct {
	Color *string `json:"color,omitempty"`
	Note  *string `json:"note,omitempty"`
}

type OldGadgetSpec struct {
	Size string `json:"size"`
	Looks
}

type GadgetSpec struct {
	Width  int64 `json:"width"`
	Height int64 `json:"height"`
	Looks
}

type GadgetStatus struct {
	Area int64 `json:"area"`
}

type OldGadget = windlass.Object[OldGadgetSpec, GadgetStatus]
type Gadget = windlass.Object[GadgetSpec, GadgetStatus]

func orEmpty(text *string) string { return *cmp.Or(text, new("")) }

func gadgetToHub(from *OldGadget, to *Gadget) error {
	left, right, _ := strings.Cut(from.Spec.Size, "x")
	width, widthErr := strconv.ParseInt(left, 10, 64)
	height, heightErr := strconv.ParseInt(right, 10, 64)
	if widthErr != nil || heightErr != nil {
		return errors.New("bad size")
	}
	to.Spec = GadgetSpec{width, height, from.Spec.Looks}
	return nil
}

func gadgetFromHub(from *Gadget, to *OldGadget) error {
	to.Spec = OldGadgetSpec{fmt.Sprintf("%dx%d", from.Spec.Width, from.Spec.Height), from.Spec.Looks}
	return nil
}

func defaultGadget(_ *windlass.Context, admission *windlass.Admission[Gadget]) error {
	gadget := admission.Object
	gadget.Spec.Color = cmp.Or(gadget.Spec.Color, new("grey"))
	if admission.Operation == windlass.OperationCreate {
		gadget.Annotate("made-by", admission.User.Username)
	}
	return nil
}

func validateGadget(ctx *windlass.Context, admission *windlass.Admission[Gadget]) (found windlass.Findings, err error) {
	gadget := admission.Object
	color := orEmpty(gadget.Spec.Color)
	if gadget.Spec.Width > 10 {
		found.Refuse("spec.width", "is over 10")
	}
	if admission.Operation == windlass.OperationUpdate {
		if old := orEmpty(admission.OldObject.Spec.Color); old != color {
			found.Refuse("spec.color", "cannot change from "+old)
		}
	}
	if color == "red" {
		found.Warn("red fades")
	}
	switch orEmpty(gadget.Spec.Note) {
	case "config":
		configMap, err := configMaps.Get(ctx, gadget.Namespace, gadget.Name)
		if configMap == nil {
			found.Refuse("spec.note", "no ConfigMap "+gadget.Name)
		}
		return found, err
	case "echo":
		config := Config{Group: defaultGroup}
		err = ctx.Config(&config)
		found.Warn(fmt.Sprintf("%s %s dryRun=%t %s", admission.Operation, admission.User.Username, admission.DryRun, config.Group))
	case "fail":
		err = errors.New("asked to fail")
	case "keep":
		if admission.Operation == windlass.OperationDelete {
			found.Refuse("", "is kept")
		}
	}
	return found, err
}

func measure(_ *windlass.Context, gadget *Gadget) (*windlass.Response, error) {
	return windlass.LeaveChildren().Status(GadgetStatus{gadget.Spec.Width * gadget.Spec.Height}), nil
}

func addGadgets(plugin *windlass.Plugin, group string) {
	v1 := windlass.CustomResource[OldGadgetSpec, GadgetStatus](windlass.CRD{APIVersion: group + "/v1", Kind: "Gadget", Deprecated: "v1 is old"})
	v2 := windlass.CustomResource[GadgetSpec, GadgetStatus](windlass.CRD{APIVersion: group + "/v2", Kind: "Gadget"})
	plugin.CRDs = []any{v1, v2}
	plugin.Controllers = append(plugin.Controllers, windlass.Controller[Gadget]{Name: "gadget", Parent: v2, Reconcile: measure})
	plugin.Webhooks = windlass.Webhooks{
		windlass.Webhook[Gadget]{Kind: v2, Default: defaultGadget, Validate: validateGadget, OnDelete: true, Reads: windlass.Kinds{configMaps}},
	}
	plugin.Conversions = windlass.Conversions{
		windlass.Conversion[OldGadget, Gadget]{Version: v1, Hub: v2, ToHub: gadgetToHub, FromHub: gadgetFromHub},
	}
}
