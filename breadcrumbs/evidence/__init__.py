"""What is signed of a close, its signatures, and the zip that an auditor can check without the warehouse."""
