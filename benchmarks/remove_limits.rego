package system

removals := [{"op": "remove", "path": sprintf("/spec/%s/%d/resources/limits/cpu", [list, index])} |
	some list in ["initContainers", "containers"]
	some index, container in input.request.object.spec[list]
	container.resources.limits.cpu
]

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": input.request.uid,
		"allowed": true,
		"patchType": "JSONPatch",
		"patch": base64.encode(json.marshal(removals)),
	},
}
