"""From a table with holes to a filled one: what `tenfill.complete` and the commands share."""
