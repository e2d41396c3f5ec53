"""What joins the layers below into one command each."""
